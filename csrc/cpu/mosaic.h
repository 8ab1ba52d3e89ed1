// The mosaic, its adjoint, its response gradient and the fused loss on the CPU.
#pragma once

#include "common/mosaic_args.h"
#include "cpu/bands.h"
#include "cpu/runtime.h"
#include "cpu/storage.h"

namespace rgbw {
namespace {

// Sums are taken over fixed chunks and joined in order, so threads cannot change them.
constexpr int64_t kChunkSites = 4096;
constexpr int64_t kSitesPerThread = 16384;

template <class Format, bool kInterleaved>
class MosaicRunner {
  using Stored = typename Format::Stored;
  using Real = typename Format::Real;
  using V = Vector<Real>;
  using Image = RgbImage<Format, kInterleaved>;

  struct Chunk {
    int64_t number, sample, begin, end;
    const uint8_t* indices;
    Image rgb;
    Stored* raw;
  };

 public:
  MosaicRunner(const MosaicArgs& args, int threads)
      : args_(args),
        chunks_(args.batch * divide_up(args.sites, kChunkSites)),
        threads_(smaller<int64_t>(threads, divide_up(args.batch * args.sites, kSitesPerThread))),
        streams_(is_streamed<Stored>(args.batch * args.sites * 3)) {
    const Real* table = static_cast<const Real*>(args.table);
    for (int filter = 0; filter < args.filters; ++filter) {
      weights_.values[filter] = args.filter_weights[filter];
      if (!table) continue;
      responses_.r.values[filter] = table[3 * filter];
      responses_.g.values[filter] = table[3 * filter + 1];
      responses_.b.values[filter] = table[3 * filter + 2];
    }
  }

  // Returns whether every index was inside the table.
  bool run() {
    switch (args_.kernel) {
      case MosaicKernel::kForward:
        forward();
        break;
      case MosaicKernel::kAdjoint:
        adjoint();
        break;
      case MosaicKernel::kResponseGradient:
        response_gradient();
        break;
      case MosaicKernel::kLoss:
        args_.gradient.data ? loss<true>() : loss<false>();
        break;
    }
    return !saw_bad_index_;
  }

 private:
  template <class Body>
  void for_chunks(Body body) {
    const int64_t per_sample = divide_up(args_.sites, kChunkSites);
    parallel_for(chunks_, threads_, [&](int64_t number) {
      const int64_t n = number / per_sample, begin = number % per_sample * kChunkSites;
      const int64_t end = smaller(begin + kChunkSites, args_.sites);
      const uint8_t* indices = sample<uint8_t>(args_.indices, n);
      body(Chunk{number, n, begin, end, indices,
                 Image{sample<Stored>(args_.rgb, n), args_.sites, streams_},
                 sample<Stored>(args_.raw, n)});
      if (streams_) finish_streams();
      uint8_t highest = 0;
      for (int64_t site = begin; site < end; ++site) highest = larger(highest, indices[site]);
      if (highest >= args_.filters) __atomic_store_n(&saw_bad_index_, true, __ATOMIC_RELAXED);
    });
  }

  // Calls body(site, count, response, weight) for each vector of a chunk. The loop is compiled
  // twice, so that the usual short table stays in registers.
  template <class Body>
  RGBW_LAMBDA void for_sites(const Chunk& chunk, Body body) const {
    const Rgb<FilterTable<Real>> table = responses_;
    const FilterTable<Real> weights = weights_;
    const auto loop = [&](int filters) RGBW_LAMBDA {
      for_vectors(chunk.begin, chunk.end, [&](int64_t site, int count) RGBW_LAMBDA {
        const Ints index = widen(load(chunk.indices + site, count));
        const Rgb<V> response{look_up(table.r, index, filters), look_up(table.g, index, filters),
                              look_up(table.b, index, filters)};
        body(site, count, response, look_up(weights, index, filters));
      });
    };
    kLanes == 8 && sizeof(Real) == 4 && args_.filters <= 4 ? loop(4) : loop(kMaxFilters);
  }

  void prepare_output(const Batched& output, int channels) const {
    prefer_huge_pages(output.data, args_.batch * args_.sites * channels * sizeof(Stored));
  }

  void forward() {
    prepare_output(args_.raw, 1);
    for_chunks([&](const Chunk chunk) {
      for_sites(chunk, [&](int64_t site, int count, const Rgb<V>& response, V) RGBW_LAMBDA {
        const V sensed = sense(response, chunk.rgb.read(site, count));
        store_or_stream(chunk.raw + site, Format::encode(sensed), count, chunk.rgb.streams);
      });
    });
  }

  void adjoint() {
    prepare_output(args_.rgb, 3);
    for_chunks([&](const Chunk chunk) {
      for_sites(chunk, [&](int64_t site, int count, const Rgb<V>& response, V) RGBW_LAMBDA {
        const V value = Format::decode(load(chunk.raw + site, count));
        chunk.rgb.write(site, count, spread(response, value));
      });
    });
  }

  void response_gradient() {
    const int size = 3 * args_.filters;
    Scratch<double> sums(chunks_ * size);
    for_chunks([&](const Chunk chunk) {
      for (int filter = 0; filter < args_.filters; ++filter) {
        Rgb<V> sum{};
        for_vectors(chunk.begin, chunk.end, [&](int64_t site, int count) RGBW_LAMBDA {
          const V index = __builtin_convertvector(widen(load(chunk.indices + site, count)), V);
          const V value = Format::decode(load(chunk.raw + site, count));
          accumulate_response(chunk.rgb.read(site, count), index == Real(filter) ? value : V{},
                              sum);
        });
        double* row = sums + chunk.number * size + 3 * filter;
        row[0] = sum_lanes(sum.r), row[1] = sum_lanes(sum.g), row[2] = sum_lanes(sum.b);
      }
    });
    join(sums, size, 1);
  }

  template <bool kWithGradient>
  void loss() {
    const Real scale = args_.gradient_scale ? *static_cast<const Real*>(args_.gradient_scale) : 1;
    if (args_.holds_unit_gradient && scale == 1) return;
    prepare_output(args_.gradient, 3);
    Scratch<double> sums(chunks_);
    for_chunks([&](const Chunk chunk) {
      const Real slope = 2 * args_.loss_scale * scale;
      const Real* site_weights = sample<Real>(args_.site_weights, chunk.sample);
      const Image gradient{sample<Stored>(args_.gradient, chunk.sample), args_.sites, streams_};
      V sum{};
      for_sites(chunk, [&](int64_t site, int count, const Rgb<V>& filter, V weight) RGBW_LAMBDA {
        if (site_weights) weight = unless_zero(weight, weight * load(site_weights + site, count));
        const V sensed = sense(filter, chunk.rgb.read(site, count));
        const V recorded = Format::decode(load(chunk.raw + site, count));
        const V error = accumulate_loss(sensed, recorded, weight, sum);
        if (kWithGradient) gradient.write(site, count, spread(filter, error * slope));
      });
      sums[chunk.number] = sum_lanes(sum);
    });
    if (args_.result) join(sums, 1, args_.loss_scale);
  }

  void join(const double* sums, int size, double scale) const {
    for (int entry = 0; entry < size; ++entry) {
      double total = 0;
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) total += sums[chunk * size + entry];
      static_cast<Real*>(args_.result)[entry] = total * scale;
    }
  }

  const MosaicArgs& args_;
  const int64_t chunks_;
  const int threads_;
  const bool streams_;
  Rgb<FilterTable<Real>> responses_;
  FilterTable<Real> weights_;
  bool saw_bad_index_ = false;
};

template <class Format>
bool run_mosaic_as(const MosaicArgs& args, int threads) {
  const bool streams_planes = args.kernel == MosaicKernel::kAdjoint && !args.interleaved &&
                              is_streamed<typename Format::Stored>(args.batch * args.sites * 3);
  if (!has_color_table(args) || streams_planes) return BandRunner<Format>(args, threads).run();
  return args.interleaved ? MosaicRunner<Format, true>(args, threads).run()
                          : MosaicRunner<Format, false>(args, threads).run();
}

bool run_mosaic(const MosaicArgs& args, int threads) {
  switch (args.dtype) {
    case Dtype::kFloat64:
      return run_mosaic_as<Native<double>>(args, threads);
    case Dtype::kBFloat16:
      return run_mosaic_as<BFloat16>(args, threads);
    case Dtype::kFloat16:
      return run_mosaic_as<Float16>(args, threads);
    default:
      return run_mosaic_as<Native<float>>(args, threads);
  }
}

}  // namespace
}  // namespace rgbw

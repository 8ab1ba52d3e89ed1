// The mosaic, its adjoint and its response gradient for any number of bands and up to 255 filters.
#pragma once

#include "common/mosaic_args.h"
#include "cpu/runtime.h"
#include "cpu/storage.h"

namespace rgbw {
namespace {

// Lane i of the result is the sum of the lanes of make(first + i). Two halves share each shuffle.
template <int kCount = kLanes, class Make>
RGBW_INLINE auto lane_sums(int64_t first, Make make) {
  if constexpr (kCount == 1) {
    return make(first);
  } else {
    const auto low = lane_sums<kCount / 2>(first, make);
    const auto high = lane_sums<kCount / 2>(first + kCount / 2, make);
    return shuffle<EverySecond<0>>(low, high) + shuffle<EverySecond<1>>(low, high);
  }
}

template <class Format>
class BandRunner {
  using Stored = typename Format::Stored;
  using Real = typename Format::Real;
  using V = Vector<Real>;

  static constexpr int64_t kChunkSites = 8192, kCachedSites = 2048, kValuesPerThread = 65536;
  // Planes are walked a few at a time: the hardware follows only so many streams.
  static constexpr int kPlanesAtOnce = 4;
  // Permuting one register for every 16 filters beats a load for each lane, up to this many.
  static constexpr int kPermutedFilters = sizeof(Real) == 4 && kLanes > 4 ? 4 * kLanes : 0;
  // Spectral data sets have 400 to 700 nm in steps of 10. Loops for about as many are unrolled.
  static constexpr int kUsualBands = 31;
  static constexpr int kAhead = 2048;  // values, between what is prefetched and what is read
  // Sums are taken over fixed shares and joined in order, so threads cannot change them.
  static constexpr int kShares = 64;

  // `image` points at the first band of the chunk's first site.
  struct Chunk {
    int64_t sites;
    const uint8_t* indices;
    Stored *image, *raw;
  };

 public:
  BandRunner(const MosaicArgs& args, int threads)
      : args_(args),
        bands_(args.bands),
        chunks_(args.batch * divide_up(args.sites, kChunkSites)),
        threads_(smaller<int64_t>(threads,
                                  divide_up(args.batch * args.sites * bands_, kValuesPerThread))),
        streams_(is_streamed<Stored>(args.batch * args.sites * bands_)),
        row_size_(divide_up(args.interleaved ? bands_ : args.filters, kMaxFilters) * kMaxFilters),
        table_size_(row_size_ * (args.interleaved ? args.filters : bands_)),
        table_(table_size_) {
    const Real* given = static_cast<const Real*>(args.table);
    std::memset(table_, 0, table_size_ * sizeof(Real));
    for_entries([&](int64_t entry, int64_t place) { table_[place] = given[entry]; });
  }

  // Returns whether every index was inside the table.
  bool run() {
    const int64_t plane_bytes = args_.batch * args_.sites * sizeof(Stored);
    if (args_.kernel == MosaicKernel::kForward) {
      prefer_huge_pages(args_.raw.data, plane_bytes);
      parallel_for(chunks_, threads_, [&](int64_t number) {
        args_.interleaved ? sense_pixels(chunk(number)) : sense_planes(chunk(number));
      });
    } else if (args_.kernel == MosaicKernel::kAdjoint) {
      prefer_huge_pages(args_.rgb.data, plane_bytes * bands_);
      parallel_for(chunks_, threads_, [&](int64_t number) {
        if (!args_.interleaved) return spread_planes(chunk(number));
        streams_ ? stream_pixels(chunk(number)) : spread_pixels(chunk(number));
      });
    } else {
      response_gradient();
    }
    return !saw_bad_index_;
  }

 private:
  // Our table has a padded row for each filter if the image is interleaved, and else for each
  // band. This pairs each entry of the caller's (filters, bands) table with its place in ours.
  template <class Visit>
  void for_entries(Visit visit) const {
    for (int64_t filter = 0; filter < args_.filters; ++filter) {
      for (int64_t band = 0; band < bands_; ++band) {
        visit(filter * bands_ + band,
              args_.interleaved ? filter * row_size_ + band : band * row_size_ + filter);
      }
    }
  }

  // A chunk with an index outside the table comes back empty.
  Chunk chunk(int64_t number) {
    const int64_t per_sample = divide_up(args_.sites, kChunkSites);
    const int64_t n = number / per_sample, begin = number % per_sample * kChunkSites;
    Chunk found{smaller(kChunkSites, args_.sites - begin),
                sample<uint8_t>(args_.indices, n) + begin,
                sample<Stored>(args_.rgb, n) + begin * (args_.interleaved ? bands_ : 1),
                sample<Stored>(args_.raw, n) + begin};
    uint8_t highest = 0;
    for (int64_t site = 0; site < found.sites; ++site) {
      highest = larger(highest, found.indices[site]);
    }
    if (highest >= args_.filters) {
      __atomic_store_n(&saw_bad_index_, true, __ATOMIC_RELAXED);
      found.sites = 0;
    }
    return found;
  }

  RGBW_INLINE V read(const Stored* source, int count) {
    return Format::decode(load(source, count));
  }

  RGBW_INLINE Real read_one(const Stored* source) { return read(source, 1)[0]; }

  // One band's response at a vector of sites.
  RGBW_INLINE V response(const Real* row, Ints index, int filters) {
    V found{};
    if constexpr (kPermutedFilters > 0) {
      if (filters <= kPermutedFilters) {
        const auto* groups = reinterpret_cast<const FilterTable<Real>*>(row);
        found = look_up(groups[0], index & 15, kMaxFilters);
        for (int first = kMaxFilters; first < filters; first += kMaxFilters) {
          found = index >= first ? look_up(*++groups, index & 15, kMaxFilters) : found;
        }
        return found;
      }
    }
    for (int lane = 0; lane < kLanes; ++lane) found[lane] = row[index[lane]];
    return found;
  }

  // Calls body(first, planes) for groups of planes. `planes` is a constant but for the last.
  template <class Body>
  RGBW_LAMBDA void for_planes(Body body) const {
    int64_t first = 0;
    for (; first + kPlanesAtOnce <= bands_; first += kPlanesAtOnce) body(first, kPlanesAtOnce);
    if (first < bands_) body(first, static_cast<int>(bands_ - first));
  }

  // Calls body(filters). It is compiled twice, so that a short table is read without a branch.
  template <class Body>
  RGBW_LAMBDA void with_filter_count(Body body) const {
    const bool is_short = kPermutedFilters > 0 && args_.filters <= kMaxFilters;
    is_short ? body(kMaxFilters) : body(args_.filters);
  }

  template <class Body>
  RGBW_LAMBDA void for_planes_and_filters(Body body) const {
    with_filter_count([&](int filters) RGBW_LAMBDA {
      for_planes([&](int64_t first, int planes) RGBW_LAMBDA { body(first, planes, filters); });
    });
  }

  void sense_planes(const Chunk chunk) const {
    const int64_t plane = args_.sites, row_size = row_size_;
    V sums[kChunkSites / kLanes] = {};
    for_planes_and_filters([&](int64_t first, int planes, int filters) RGBW_LAMBDA {
      const Real* rows = table_ + first * row_size;
      const Stored* image = chunk.image + first * plane;
      for_vectors(0, chunk.sites, [&](int64_t site, int count) RGBW_LAMBDA {
        const Ints index = widen(load(chunk.indices + site, count));
        V sum = sums[site / kLanes];
        for (int k = 0; k < planes; ++k) {
          __builtin_prefetch(image + k * plane + site + kAhead / kPlanesAtOnce);
          sum +=
              response(rows + k * row_size, index, filters) * read(image + k * plane + site, count);
        }
        sums[site / kLanes] = sum;
      });
    });
    for_vectors(0, chunk.sites, [&](int64_t site, int count) RGBW_LAMBDA {
      store(chunk.raw + site, Format::encode(sums[site / kLanes]), count);
    });
  }

  // One plane at a time: lines that are streamed in halves, by turns, reach memory half as fast.
  void spread_planes(const Chunk chunk) const {
    const bool streams = streams_;
    with_filter_count([&](int filters) RGBW_LAMBDA {
      for (int64_t first = 0; first < chunk.sites; first += kCachedSites) {
        const int64_t last = smaller(first + kCachedSites, chunk.sites);
        for (int64_t band = 0; band < bands_; ++band) {
          const Real* row = table_ + band * row_size_;
          Stored* plane = chunk.image + band * args_.sites;
          for_vectors(first, last, [&](int64_t site, int count) RGBW_LAMBDA {
            const Ints index = widen(load(chunk.indices + site, count));
            const V light = response(row, index, filters) * read(chunk.raw + site, count);
            store_or_stream(plane + site, Format::encode(light), count, streams);
          });
        }
      }
    });
    if (streams) finish_streams();
  }

  // The vectors of a chunk's pixels. Partial vectors are slow, so a pixel's last one runs on into
  // the next pixels wherever the chunk has them. `kWhole` counts the vectors before the last, or
  // is -1 if only the number of bands tells.
  template <int kWhole>
  struct PixelWalk {
    PixelWalk(const Chunk& chunk, int64_t bands)
        : image(chunk.image),
          bands(bands),
          running_on(chunk.sites - divide_up(last() + kLanes, bands) + 1) {
      for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    }

    int64_t last() const { return kLanes * (kWhole < 0 ? (bands - 1) / kLanes : kWhole); }

    // Calls visit(pixel's values, first band, count, mask of the pixel's own lanes).
    template <class Visit>
    RGBW_LAMBDA void each_vector(int64_t site, bool runs_on, Visit visit) const {
      Stored* pixel = image + site * bands;
      for (int64_t band = 0; band < last(); band += kLanes) visit(pixel + band, band, kLanes, true);
      const int rest = bands - last();
      visit(pixel + last(), last(), runs_on ? kLanes : rest, lanes < Real(rest));
    }

    Stored* image;
    int64_t bands;
    int64_t running_on;  // how many pixels have enough after them
    V lanes;
  };

  template <class Body>
  RGBW_LAMBDA void with_pixel_walk(const Chunk& chunk, Body body) const {
    constexpr int kWholeOfUsual = (kUsualBands - 1) / kLanes;
    const bool is_usual = (bands_ - 1) / kLanes == kWholeOfUsual;
    is_usual ? body(PixelWalk<kWholeOfUsual>(chunk, bands_)) : body(PixelWalk<-1>(chunk, bands_));
  }

  // Calls body(site, each_vector) for the pixels of a chunk, in order.
  template <class Body>
  RGBW_LAMBDA void for_pixels(const Chunk& chunk, Body body) const {
    with_pixel_walk(chunk, [&](auto pixel) RGBW_LAMBDA {
      const auto visit_pixel = [&](int64_t site, bool runs_on) RGBW_LAMBDA {
        body(site, [&](auto visit) RGBW_LAMBDA { pixel.each_vector(site, runs_on, visit); });
      };
      int64_t site = 0;
      for (; site < pixel.running_on; ++site) visit_pixel(site, true);
      for (; site < chunk.sites; ++site) visit_pixel(site, false);
    });
  }

  void sense_pixels(const Chunk chunk) const {
    const Real* table = table_;
    const int64_t row_size = row_size_;
    with_pixel_walk(chunk, [&](auto pixel) RGBW_LAMBDA {
      const auto products = [&](int64_t site, bool runs_on) RGBW_LAMBDA {
        const Real* row = table + chunk.indices[site] * row_size;
        V sum{};
        pixel.each_vector(site, runs_on,
                          [&](Stored* values, int64_t band, int count, auto own) RGBW_LAMBDA {
                            __builtin_prefetch(values + kAhead);
                            sum = own ? sum + load(row + band) * read(values, count) : sum;
                          });
        return sum;
      };
      int64_t site = 0;
      for (; site + kLanes <= pixel.running_on; site += kLanes) {
        const V sums = lane_sums(site, [&](int64_t at) RGBW_LAMBDA { return products(at, true); });
        store(chunk.raw + site, Format::encode(sums));
      }
      for (; site < chunk.sites; ++site) {
        store(chunk.raw + site, Format::encode(broadcast<Real>(sum_lanes(products(site, false)))),
              1);
      }
    });
  }

  // What runs on into the next pixels is overwritten when their turn comes.
  void spread_pixels(const Chunk chunk) const {
    const Real* table = table_;
    const int64_t row_size = row_size_;
    for_pixels(chunk, [&](int64_t site, auto each_vector) RGBW_LAMBDA {
      const Real* row = table + chunk.indices[site] * row_size;
      const Real value = read_one(chunk.raw + site);
      each_vector([&](Stored* values, int64_t band, int count, auto) RGBW_LAMBDA {
        store(values, Format::encode(load(row + band) * value), count);
      });
    });
  }

  // Only aligned vectors can be streamed, so the pixels are first made in a small buffer.
  void stream_pixels(const Chunk chunk) const {
    constexpr int64_t kPixels = 64;
    const Scratch<Stored> buffer(kPixels * bands_);
    for (int64_t site = 0; site < chunk.sites; site += kPixels) {
      const int64_t pixels = smaller(kPixels, chunk.sites - site);
      spread_pixels({pixels, chunk.indices + site, buffer, chunk.raw + site});
      Stored* target = chunk.image + site * bands_;
      for_vectors(0, pixels * bands_, [&](int64_t value, int count) RGBW_LAMBDA {
        store_or_stream(target + value, load<Stored>(buffer + value, count), count, true);
      });
    }
    finish_streams();
  }

  // What runs on into the next pixels is added to the padding of the filter's row.
  void correlate_pixels(const Chunk chunk, Real* sums) const {
    for_pixels(chunk, [&](int64_t site, auto each_vector) RGBW_LAMBDA {
      Real* row = sums + chunk.indices[site] * row_size_;
      const Real value = read_one(chunk.raw + site);
      if (value == 0) return;
      each_vector([&](Stored* values, int64_t band, int count, auto) RGBW_LAMBDA {
        store(row + band, load(row + band) + read(values, count) * value);
      });
    });
  }

  void correlate_planes(const Chunk chunk, Real* sums) const {
    const int64_t plane = args_.sites, row_size = row_size_;
    for_planes([&](int64_t first, int planes) RGBW_LAMBDA {
      const Stored* image = chunk.image + first * plane;
      for_vectors(0, chunk.sites, [&](int64_t site, int count) RGBW_LAMBDA {
        const V value = read(chunk.raw + site, count);
        V products[kPlanesAtOnce] = {};
        for (int k = 0; k < planes; ++k) {
          products[k] = unless_zero(value, read(image + k * plane + site, count)) * value;
        }
        for (int lane = 0; lane < count; ++lane) {
          Real* column = sums + first * row_size + chunk.indices[site + lane];
          for (int k = 0; k < planes; ++k) column[k * row_size] += products[k][lane];
        }
      });
    });
  }

  void response_gradient() {
    const int64_t shares = smaller<int64_t>(chunks_, kShares);
    Scratch<double> totals(shares * table_size_);
    std::memset(totals, 0, shares * table_size_ * sizeof(double));
    parallel_for(shares, threads_, [&](int64_t share) {
      Scratch<Real> sums(table_size_);
      const int64_t end = chunks_ * (share + 1) / shares;
      for (int64_t number = chunks_ * share / shares; number < end; ++number) {
        std::memset(sums, 0, table_size_ * sizeof(Real));
        args_.interleaved ? correlate_pixels(chunk(number), sums)
                          : correlate_planes(chunk(number), sums);
        for (int64_t i = 0; i < table_size_; ++i) totals[share * table_size_ + i] += sums[i];
      }
    });
    for_entries([&](int64_t entry, int64_t place) {
      double total = 0;
      for (int64_t share = 0; share < shares; ++share) total += totals[share * table_size_ + place];
      static_cast<Real*>(args_.result)[entry] = total;
    });
  }

  const MosaicArgs& args_;
  const int64_t bands_, chunks_;
  const int threads_;
  const bool streams_;
  const int64_t row_size_, table_size_;
  Scratch<Real> table_;
  bool saw_bad_index_ = false;
};

}  // namespace
}  // namespace rgbw

// A whole network on one tile and one thread. rgbw_isp/nn/trunk.py is its plain twin.
//
// A band of eight rows of cells sweeps down the tile, and every layer takes its turn on it, each
// convolution one row behind the last. So only the last few rows of any layer exist, and they stay
// in cache. A layer skips the cells that are too far outside the wanted box to change it.
#pragma once

#include "cpu/cells.h"
#include "cpu/network_args.h"
#include "cpu/ring_convolution.h"

namespace rgbw {
namespace {

constexpr int kBandRows = 8;

// A matrix in panels, followed by its bias.
struct Layer {
  const float* weights;
  int ins, outs;

  const float* bias() const { return weights + ins * outs; }
  // For channels-last pixels.
  Product on(const float* input, float* output, bool accumulate = false) const {
    return {input, ins, 1, weights, kPanel, kPanel * ins, output, outs, ins, bias(), accumulate};
  }
};

// `Front` makes the inputs and knows what its evidence means. `Back` takes the results.
template <class Front, class Back>
class Trunk {
  static constexpr int kEvidence = Front::kEvidence;

 public:
  Trunk(const NetworkArgs& args, Arena& arena)
      : args_(args),
        width_(args.width / 2),
        reach_(2 * (args.blocks + Back::kRefines) + (args.blocks > 1 ? 4 * args.coarse_blocks : 0)),
        front_(args, arena),
        back_(args, arena),
        state_(kBandRows + reach_ + 2, width_, args.channels, arena),
        evidence_(state_.rows, width_, 4 * kEvidence, arena),
        coarse_(kBandRows / 2 + 2 * args.coarse_blocks + 2, width_ / 2, args.coarse_channels,
                arena),
        convolver_(larger(args.channels, args.coarse_channels), args.integers, arena),
        plane_stride_(spaced(width_ + kLanes)),
        planes_(arena.take(4 * (kFeatures + kEvidence) * plane_stride_)) {
    for (int n = 0; n < args.blocks + Back::kRefines; ++n) {
      hidden_[n] = Ring(kBandRows + 2, width_, args.channels, arena);
    }
    for (int n = 0; n < args.coarse_blocks; ++n) {
      coarse_hidden_[n] = Ring(kBandRows / 2 + 2, width_ / 2, args.coarse_channels, arena);
    }
  }

  void run() {
    front_.prepare();
    const int top = args_.top / 2, left = args_.left / 2;
    const int bottom = top + args_.rows / 2, right = left + args_.columns / 2;
    for (int first = top - reach_; first - reach_ < bottom; first += kBandRows) {
      advance({first, kBandRows, reach_, top, left, bottom, right, args_.height / 2, width_});
    }
    if constexpr (Back::kRefines) back_.finish(next_weights_);
  }

 private:
  // The layers lie in the order of their use.
  Layer next_layer(int ins, int outs) {
    const Layer layer{next_weights_, ins, outs};
    next_weights_ = layer.bias() + outs;
    return layer;
  }

  void advance(Band band) {
    next_weights_ = args_.weights;
    head(band);
    for (int number = 0; number < args_.blocks; ++number) {
      if (number && number == args_.blocks / 2) band = through_coarse_level(band);
      if (number) feedback(band);
      band = block(band, state_, hidden_[number]);
    }
    tail(band);
    if constexpr (Back::kRefines) refine(block(band, state_, hidden_[args_.blocks]));
  }

  void head(const Band& band) {
    const Layer layer = next_layer(4 * kFeatures, args_.channels);
    for (int y = band.top(); y < band.bottom(); ++y) {
      write_sites(front_, y, band.left(), band.right(), planes_, plane_stride_);
      Product product = layer.on(planes_, state_.at(y, band.left()));
      product.a_row = 1, product.a_column = plane_stride_;
      multiply(product, band.columns(), layer.outs);

      const float* planes = planes_ + 4 * kFeatures * plane_stride_;
      float* cell = evidence_.at(y, band.left());
      for (int x = 0; x < band.columns(); ++x) {
#pragma GCC unroll 32
        for (int n = 0; n < 4 * kEvidence; ++n) *cell++ = planes[n * plane_stride_ + x];
      }
    }
  }

  void feedback(const Band& band) {
    const Layer propose = next_layer(args_.channels, 16), absorb = next_layer(12, args_.channels);
    for (int y = band.top(); y < band.bottom(); ++y) {
      float* state = state_.at(y, band.left());
      multiply(propose.on(state, planes_), band.columns(), propose.outs);
      const Cell4* evidence = reinterpret_cast<const Cell4*>(evidence_.at(y, band.left()));
      Cell4* proposal = reinterpret_cast<Cell4*>(planes_);
      for (int x = 0; x < band.columns(); ++x, evidence += kEvidence, proposal += 4) {
        Front::descend(evidence, proposal);
      }
      Product product = absorb.on(planes_, state, true);
      product.a_row = propose.outs;
      multiply(product, band.columns(), absorb.outs);
    }
  }

  void tail(const Band& band) {
    const Layer layer = next_layer(args_.channels, 32);
    for (int y = band.top(); y < band.bottom(); ++y) {
      multiply(layer.on(state_.at(y, band.left()), planes_), band.columns(), layer.outs);
      const Cell4* evidence = reinterpret_cast<const Cell4*>(evidence_.at(y, band.left()));
      Cell4* detail = reinterpret_cast<Cell4*>(planes_);
      for (int x = band.left(); x < band.right(); ++x, evidence += kEvidence, detail += 8) {
        Front::settle(evidence, detail, detail + 3);
        back_.take(y, x, evidence, detail);
      }
    }
  }

  void refine(const Band& band) {
    const Layer layer = next_layer(args_.channels, Back::kFineValues);
    for (int y = band.top(); y < band.bottom(); ++y) {
      multiply(layer.on(state_.at(y, band.left()), planes_), band.columns(), layer.outs);
      back_.take_fine_row(y, planes_);
    }
  }

  // Each pair of neighbouring cells in a row is one pixel to the layers down and up.
  Band through_coarse_level(const Band& fine) {
    Band band = fine.scaled(1, 2);
    for (int dy = 0; dy < 2; ++dy) {
      const Layer down = next_layer(2 * args_.channels, args_.coarse_channels);
      for (int y = band.top(); y < band.bottom(); ++y) {
        const float* pairs = state_.at(2 * y + dy, 2 * band.left());
        multiply(down.on(pairs, coarse_.at(y, band.left()), dy), band.columns(), down.outs);
      }
    }
    for (int n = 0; n < args_.coarse_blocks; ++n) band = block(band, coarse_, coarse_hidden_[n]);
    for (int dy = 0; dy < 2; ++dy) {
      const Layer up = next_layer(args_.coarse_channels, 2 * args_.channels);
      for (int y = band.top(); y < band.bottom(); ++y) {
        float* pairs = state_.at(2 * y + dy, 2 * band.left());
        multiply(up.on(coarse_.at(y, band.left()), pairs, true), band.columns(), up.outs);
      }
    }
    return band.scaled(2, 1);
  }

  Band block(Band band, const Ring& state, const Ring& hidden) {
    --band.first, --band.margin;
    next_weights_ = convolver_.run(Finish::kRectify, next_weights_, band, state, hidden);
    --band.first, --band.margin;
    next_weights_ = convolver_.run(Finish::kAdd, next_weights_, band, hidden, state);
    return band;
  }

  const NetworkArgs& args_;
  const int width_, reach_;
  const Front front_;
  const Back back_;
  const Ring state_, evidence_, coarse_;
  const Convolver convolver_;
  Ring hidden_[kMostBlocks + 1], coarse_hidden_[kMostBlocks];
  const int64_t plane_stride_;
  float* const planes_;  // a row of features, and later any row of a pointwise layer's results
  const float* next_weights_ = nullptr;
};

template <class Front, class Back>
void run_trunk(const NetworkArgs& args) {
  Arena needed;
  Trunk<Front, Back>(args, needed);
  Arena arena{workspace(needed.used)};
  Trunk<Front, Back>(args, arena).run();
}

}  // namespace
}  // namespace rgbw

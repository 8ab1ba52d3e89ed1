// Compiled once for each instruction set.
#include "cpu/kernels.h"

#include "cpu/classic.h"
#include "cpu/corrections.h"
#include "cpu/defects.h"
#include "cpu/develop.h"
#include "cpu/evidence.h"
#include "cpu/fill_sites.h"
#include "cpu/linear.h"
#include "cpu/mosaic.h"
#include "cpu/mosaic_sums.h"
#include "cpu/network.h"
#include "cpu/norm.h"
#include "cpu/random_cfa.h"
#include "cpu/white_sites.h"
#include "cpu/winograd.h"

#define RGBW_QUOTE(name) #name
#define RGBW_NAME(name) RGBW_QUOTE(name)

namespace rgbw {

const CpuKernels RGBW_INSTRUCTION_SET = {
    RGBW_NAME(RGBW_INSTRUCTION_SET),
    run_mosaic,
    run_random_cfa,
    run_conv,
    run_conv_weight_gradient,
    run_pointwise,
    run_separable,
    run_norm,
    run_norm_gradient,
    run_classic,
    run_fill_sites,
    run_score_defects,
    run_correct_readout,
    run_cell_means,
    run_line_moments,
    run_blur,
    run_guide_ratios,
    run_fill_saturated,
    run_steady_hues,
    run_rescale_filter,
    run_develop,
    run_network,
    run_compare,
    run_gather,
};

}  // namespace rgbw

"""One demosaic, three files: a wide-gamut master, a small JPEG and a linear DNG.

Usage: python several_outputs.py RAW OUT.tif
"""

import sys

from rgbw_isp import Pipeline
from rgbw_isp.pipeline import Branch, ColorMatrix, Encode, Resize, Sharpen

linear = Branch(name="linear", suffix=".dng", stages=[ColorMatrix()])
web = Branch(
    name="web", suffix=".jpg", stages=[Resize(size=(800, 800)), Sharpen(amount=0.5), Encode()]
)
pipeline = (
    Pipeline()
    .configure(demosaic={"method": "fast"}, encode={"space": "display-p3"})
    .insert_before("color_matrix", linear)
    .insert_before("encode", web)
)

if __name__ == "__main__":
    print(*pipeline.process(*sys.argv[1:]), sep="\n")

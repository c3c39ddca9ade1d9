"""Redraws the figures that the gallery links to, by running their examples.

python docs/images/gallery/make.py dataBenchmark.csv
"""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
PAGE, EXAMPLES = HERE.parents[1] / "gallery.md", HERE.parents[2] / "examples"

if len(sys.argv) != 2:
    sys.exit(__doc__)
tanks_record = sys.argv[1]
sys.path.insert(0, str(EXAMPLES))
plt.switch_backend("Agg")
plt.rcParams["figure.dpi"] = 80
plt.show = lambda: None

for name, number in re.findall(r"images/gallery/(\w+)-(\d)\.png", PAGE.read_text("utf-8")):
    sys.argv[1:] = [tanks_record] if "tanks" in name else []
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    canvas = plt.figure(int(number)).canvas
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    # A palette makes a plot about a third of the size.
    small = image.quantize(64, Image.Quantize.MAXCOVERAGE)
    small.save(HERE / f"{name}-{number}.png", optimize=True)
    plt.close("all")

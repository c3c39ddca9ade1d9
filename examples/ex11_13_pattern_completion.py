"""Letters are restored from damaged cues. Correlation defeats the outer product, but not projection."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

RULES = ("outer_product", "storkey", "projection", "trained")
CASES = [("TLX", "outer_product"), *(("TLXOHECU", rule) for rule in RULES)]

random, restored = np.random.default_rng(0), {}
for letters, rule in CASES:
    net = nc.store(plants.glyphs(letters), rule)
    clean = np.tile(plants.glyphs(letters), (200, 1, 1))
    six_of_64 = np.tile(np.arange(64) < 6, (len(clean), 1))
    flips = random.permuted(six_of_64, axis=1).reshape(clean.shape)
    cues = np.where(flips, -clean, clean)
    restored[len(letters), rule] = share = (net.recall(cues).state == clean).all(axis=(1, 2)).mean()
    print(f"{len(letters)} letters, {rule}: {share:.0%} restored from 6 flipped bits")

halves = plants.glyphs("TLX")
halves[:, 4:] = np.nan
completed = nc.store(plants.glyphs("TLX"), "outer_product").recall(halves)
print(f"with the lower half unknown: {completed}")
nc.store(plants.glyphs()).recall([cues[3], cues[5], halves[2]]).plot()
nc.capacity(100, [5, 10, 15, 20, 30, 40, 50], trials=5).plot()
plt.show()

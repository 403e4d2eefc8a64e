"""Coverage of the 95% intervals for the bin means in `plot`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pandas_slr as slr

N_BINS = 4_000


def format_coverage(size, design, rng):
    """Return the percentage of bin intervals that contain the true mean of 0."""
    n = N_BINS * size
    frame = pd.DataFrame({"x": np.arange(n) // size, "y": rng.normal(size=n)})
    weights, options = rng.lognormal(size=n), {}
    if design == "skewed y":
        frame["y"] = rng.exponential(size=n) - 1
    elif design == "weights that are inverse variances":
        frame["y"] /= np.sqrt(weights)
        options["weights"] = weights
    elif design == "survey weights":
        options["weights"] = weights
    elif design == "clusters of uneven size":
        cluster = frame["x"] * size + rng.integers(0, size // 2, n)
        frame["y"] += rng.normal(size=n)[cluster]
        options["cluster"] = cluster
    ax = slr.plot(frame, "x", "y", bins=N_BINS, label=False, ax=Figure().subplots(), **options)
    (bars,) = [part for part in ax.collections if part.get_gid() == "intervals"]
    low, high = np.array(bars.get_segments())[..., 1].T
    return f"{100 * np.mean((low < 0) & (high > 0)):.1f}"


def main():
    rng, sizes = np.random.default_rng(0), (10, 30, 200)
    print(f"Coverage in percent, of {N_BINS:,} bins each.\n")
    print("| design | " + " | ".join(f"{size} rows a bin" for size in sizes) + " |")
    print("|---|" + "--:|" * len(sizes))
    for design in (
        "normal y",
        "skewed y",
        "weights that are inverse variances",
        "survey weights",
        "clusters of uneven size",
    ):
        print(
            f"| {design} | "
            + " | ".join(format_coverage(size, design, rng) for size in sizes)
            + " |"
        )


if __name__ == "__main__":
    main()

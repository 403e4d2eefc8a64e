"""False positive rates of `contrasts` and `compare` at a nominal 5%, for small or clustered groups.

For `contrasts` the rate is familywise: any adjusted p-value below 0.05 when all slopes are equal.
The data sets of one design are columns of y. They share x, which is redrawn for each batch. Power
is for a first group whose slope differs from the others.
"""

import warnings

import numpy as np
import pandas as pd

import pandas_slr as slr

N_BATCHES, BATCH_SIZE = 20, 50


def make_small_group_design(sizes, sigmas):
    def simulate(rng, n_datasets, effect):
        group = np.repeat(np.arange(len(sizes)), sizes)
        x, sigma = rng.normal(size=len(group)), np.resize(sigmas, len(sizes))[group]
        signal = effect * 3 * sigma[0] * (group == 0) * x
        y = signal + sigma * rng.normal(size=(n_datasets, len(group)))
        return pd.DataFrame({"group": group, "x": x}), y

    return simulate


def make_cluster_design(counts, shared):
    """Return a design with clusters of 3 to 20 rows, and random intercepts and slopes."""

    def simulate(rng, n_datasets, effect):
        cell_group = np.repeat(np.arange(len(counts)), counts)
        cell_cluster = np.concatenate([np.arange(count) for count in counts])
        if not shared:
            cell_cluster = np.arange(len(cell_group))
        cell = np.repeat(np.arange(len(cell_group)), rng.integers(3, 21, len(cell_group)))
        group, cluster = cell_group[cell], cell_cluster[cell]
        x = rng.normal(size=len(cell_group))[cluster] + rng.normal(size=len(cell))
        intercept, slope = rng.normal(size=(2, n_datasets, len(cell_group)))[..., cluster]
        slope = slope / 2 + effect * 3 / np.sqrt(counts[0]) * (group == 0)
        y = intercept + slope * x + (1 + group % 2) * rng.normal(size=(n_datasets, len(cell)))
        return pd.DataFrame({"group": group, "cluster": cluster, "x": x}), y

    return simulate


def make_contrast_test(adjust, **options):
    def compute_p_values(frame, y):
        table = frame.slr.contrasts("x", y, adjust, by="group", **options)
        return table.groupby("response")["p_value"].min()

    return compute_p_values


def make_compare_test(column, **options):
    return lambda frame, y: frame.slr.compare("x", y, by="group", **options)[column]


def estimate_rejection_rate(simulate, compute_p_values, effect=0):
    rng, p_values = np.random.default_rng(effect), []
    for _ in range(N_BATCHES):
        frame, y = simulate(rng, BATCH_SIZE, effect)
        p_values.extend(compute_p_values(frame, pd.DataFrame(y.T)))
    return f"{100 * np.mean(np.array(p_values) < 0.05):.1f}"


def estimate_contrast_rates(simulate, **options):
    return [
        estimate_rejection_rate(simulate, make_contrast_test(adjust, **options), effect)
        for adjust, effect in (("holm", 0), ("fdr", 0), ("tukey", 0), ("holm", 1))
    ]


def iter_table_rows():
    for name, sizes, sigmas in (
        ("3 high-variance rows and 50 low-variance", [3, 50], [2, 1]),
        ("2 groups of 4", [4, 4], [1]),
        ("8 groups of 3 and 2 of 50", [3] * 8 + [50] * 2, [1]),
        ("20 groups of 5 and 20 of 50", [5] * 20 + [50] * 20, [1]),
        ("the same, the small ones 4 times as noisy", [5] * 20 + [50] * 20, [4] * 20 + [1] * 20),
        ("20 groups of 12", [12] * 20, [1]),
        ("6 groups of 3 or 4 and 2 of 30, unequal σ", [4, 3] * 3 + [30] * 2, [4, 1, 2]),
    ):
        yield [name, *estimate_contrast_rates(make_small_group_design(sizes, sigmas)), "", ""]
    for counts in ([5, 5], [5, 40], [5] * 4, [10, 10]):
        for shared in (False, True):
            name = f"groups of {', '.join(map(str, counts))} clusters"
            simulate = make_cluster_design(counts, shared)
            cells = estimate_contrast_rates(simulate, cluster="cluster")
            if shared:
                yield [f"{name}, shared", *cells, "unsupported", "unsupported"]
            else:
                tests = (
                    make_compare_test(p, cluster="cluster") for p in ("p_value", "shift_p_value")
                )
                yield [
                    name,
                    *cells,
                    *(
                        estimate_rejection_rate(simulate, compute_p_values)
                        for compute_p_values in tests
                    ),
                ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", slr.FitWarning)
    print(
        "| design | Holm | FDR | Tukey | power, Holm | `compare` | its shift test |\n"
        "|---|--:|--:|--:|--:|--:|--:|"
    )
    for row in iter_table_rows():
        print(f"| {' | '.join(row)} |", flush=True)

"""Wine and heart disease in 19 countries, from the fit to its diagnostics. Saves three plots."""

from pathlib import Path

import pandas_slr as slr

x, y = "Wine.Consumption", "Heart.Disease.Deaths"
wine = slr.datasets.wine().set_index("Country")

print("The fit", wine.slr.fit(x, y).T.to_string(header=False), sep="\n")
print("\nAnalysis of variance")
print(wine.slr.anova(x, y).loc[:, "source":].to_string(index=False))
print("\nPredictions at 5 and 12 litres a year")
print(wine.slr.predict(x, y, [5, 12]).round(1).to_string(index=False))
print("\nThe most influential countries")
print(wine.slr.augment(x, y).nlargest(3, "cooks_d").round(2).to_string())
print("\nConcerns:", wine.slr.diagnose(x, y).loc[0, "concerns"] or "none")

output_directory = Path("plots")
output_directory.mkdir(exist_ok=True)
wine.slr.plot(x, y).figure.savefig(output_directory / "wine.png")
wine.slr.plot_residuals(x, y).figure.savefig(output_directory / "wine_residuals.png")
wine.slr.plot_diagnostics(x, y)[0].figure.savefig(output_directory / "wine_diagnostics.png")
print(f"\nSaved three plots in {output_directory.resolve()}")

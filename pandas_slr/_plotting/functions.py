"""The public plot functions. They import matplotlib only when called."""

from typing import TYPE_CHECKING

from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from numpy.typing import NDArray


@public_function
def plot(data: Frame, options: Options) -> "Axes | NDArray[np.object_]":
    """Plot the observations with the fitted line, its confidence band and its equation.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray of Axes
        The Axes that were drawn on; a one-dimensional array with `facet` or several x.

    See Also
    --------
    fit : Coefficients and statistics of the line.
    predict : Values of the line and its bands.
    plot_residuals : Residual plots of the same fit.

    Examples
    --------
    >>> ax = slr.datasets.wine().slr.plot("Wine.Consumption", "Heart.Disease.Deaths")
    >>> ax.texts[0].get_text()
    'y = 260.6 − 22.97x,  r² = 0.710'
    """
    from .fit_plot import draw_fits

    # Any estimator can draw a reference line, so `null_slope` bypasses the model's validation.
    values = dict(vars(options))
    reference_slope = values.pop("null_slope", None)
    return draw_fits(data, Options(values), reference_slope)


@public_function
def plot_residuals(data: Frame, options: Options) -> "Axes | NDArray[np.object_]":
    """Draw the residual plot selected by `kind`, with its reference lines.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray of Axes
        The Axes that were drawn on; a one-dimensional array if `facet` is set.

    See Also
    --------
    augment : Residuals and influence measures of each row.
    plot_diagnostics : Four residual plots in one figure.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> wine.slr.plot_residuals("Wine.Consumption", "Heart.Disease.Deaths", kind="qq").get_xlabel()
    'Normal quantile'
    """
    from .residuals import draw_residuals

    return draw_residuals(data, options)


@public_function
def plot_diagnostics(data: Frame, options: Options) -> "NDArray[np.object_]":
    """Draw the four standard residual plots, labeling the most influential rows.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes
        The "fitted", "qq", "scale" and "leverage" panels. With controls or two fixed effects,
        leverage is not computed, and the last panel shows the residuals against x.

    See Also
    --------
    diagnose : Tests of the model's assumptions.
    plot_residuals : A single residual plot.

    Examples
    --------
    >>> wine = slr.datasets.wine().set_index("Country")
    >>> len(wine.slr.plot_diagnostics("Wine.Consumption", "Heart.Disease.Deaths"))
    4
    """
    from .residuals import draw_diagnostics

    return draw_diagnostics(data, options)


@public_function
def plot_slopes(data: Frame, options: Options) -> "Axes":
    """Plot each fit's slope, or another `stat`, with its confidence interval.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on, with one row per fit.

    See Also
    --------
    fit : The slopes and intervals as a table.
    compare : Test of whether the groups' slopes are equal.

    Examples
    --------
    >>> df = pd.DataFrame({"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [2, 7, 11, 1, 3, 4]})
    >>> [name.get_text() for name in df.slr.plot_slopes("x", "y", by="g").get_yticklabels()]
    ['b', 'a']
    """
    from .slopes import draw_slopes

    return draw_slopes(data, options)


@public_function
def plot_rolling(data: Frame, options: Options) -> "Axes | NDArray[np.object_]":
    """Plot the rolling slope, or another `stat`, of each group and y, with its confidence band.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray of Axes
        The Axes that were drawn on; a one-dimensional array if `facet` is set.

    See Also
    --------
    rolling : The rolling slopes as a table.

    Examples
    --------
    >>> df = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 1, 4, 3, 7]})
    >>> df.slr.plot_rolling("x", "y", 3).lines[0].get_ydata()[-1].round(2).item()
    1.5
    """
    from .rolling import draw_rolling_estimates

    return draw_rolling_estimates(data, options)

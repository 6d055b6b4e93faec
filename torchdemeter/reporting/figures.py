"""The report's figures, each as a function that returns a Plotly figure."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

from torchdemeter.reporting.charts import Chart
from torchdemeter.reporting.contrasts import charts as of_contrasts
from torchdemeter.reporting.fits import charts as of_fits
from torchdemeter.reporting.plates import charts as of_plates

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Arguments = ParamSpec("Arguments")


def _figure(chart: Callable[Arguments, Chart]) -> "Callable[Arguments, Figure]":
    @wraps(chart)
    def figure(*args: Arguments.args, **kwargs: Arguments.kwargs) -> "Figure":
        from plotly.graph_objects import Figure

        drawn = chart(*args, **kwargs)
        return Figure(drawn["data"], drawn["layout"] | {"template": {}})

    return figure


effects = _figure(of_fits.effects)
control_separation = _figure(of_fits.control_separation)
screen_signal = _figure(of_fits.screen_signal)
efficacies = _figure(of_fits.efficacies)
convergence = _figure(of_fits.convergence)
batches = _figure(of_fits.batches)
hairpins = _figure(of_fits.hairpins)

volcano = _figure(of_contrasts.volcano)
p_values = _figure(of_contrasts.p_values)
replicates = _figure(of_contrasts.replicates)
reagents = _figure(of_contrasts.reagents)

plate_maps = _figure(of_plates.plate_maps)
plate_controls = _figure(of_plates.plate_controls)
edge_effects = _figure(of_plates.edge_effects)
prior = _figure(of_plates.prior)
shrinkage = _figure(of_plates.shrinkage)

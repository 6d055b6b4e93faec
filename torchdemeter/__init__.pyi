# The public names. Editors and mypy read this list, and so do `lazy_loader` and the command line.
from .assays.screens.batches import Screens as Screens
from .assays.screens.reading import read_screens as read_screens
from .assays.screens.subsets import hold_out as hold_out
from .errors import InputError as InputError
from .errors import Interrupted as Interrupted
from .models.demeter.inference.blocks import Blocks as Blocks
from .models.demeter.module import Demeter2 as Demeter2
from .models.demeter.presets import Settings as Settings
from .models.demeter.program import Program as Program
from .results.contrasts import Contrasts as Contrasts
from .results.plate_hits import PlateHits as PlateHits
from .workflows.biomarkers import biomarkers as biomarkers
from .workflows.codependency import codependency as codependency
from .workflows.contrast import contrast as contrast
from .workflows.count import count as count
from .workflows.demo import demo as demo
from .workflows.download import download as download
from .workflows.evaluate import evaluate as evaluate
from .workflows.export import export as export
from .workflows.fit.command import fit as fit
from .workflows.judged import load_contrast as load_contrast
from .workflows.judged import load_plates as load_plates
from .workflows.lfc import lfc as lfc
from .workflows.load import Run as Run
from .workflows.load import load as load
from .workflows.map import map_hairpins as map_hairpins
from .workflows.merge import merge as merge
from .workflows.pack import pack as pack
from .workflows.plates.command import plates as plates
from .workflows.report import figures as figures
from .workflows.report import report as report
from .workflows.simulate import simulate as simulate

__version__: str

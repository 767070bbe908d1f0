from .checking import check as check
from .creating import new as new
from .evaluating import evaluate as evaluate
from .exporting import export as export
from .listing import rigs as rigs
from .loading import load_problem as load_problem
from .training import Trained as Trained
from .training import train as train

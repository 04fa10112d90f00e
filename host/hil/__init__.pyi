# The public Python API. lazy_loader reads this file, so it is also what `import hil` gives.
from .api.assessment import assess, summarize
from .api.benchmarking import bench
from .api.importing import import_onnx
from .api.job import run_job
from .api.models import Fitted, load_model, train_model
from .api.prepare import run
from .api.replay import replay
from .api.search import Searched, search_model
from .api.shipping import deploy, export
from .capture.takes import record
from .data.dataset import Dataset, Windows
from .data.load import load_dataset
from .data.options import DataOptions
from .errors import CheckError, DeviceError, HilError, InputError
from .formats.report import Report
from .formats.report_file import read_report
from .gate.change import compare
from .gate.gating import Gate
from .graph.cnn import CNN1D
from .graph.config import CNN1DConfig
from .graph.conv1d import conv1d
from .graph.model import Model
from .render.folder import write_reports
from .targets.base import Target
from .targets.connect import connect
from .targets.uploaded import KernelError, Unsupported

__all__ = [
    "CNN1D",
    "CNN1DConfig",
    "CheckError",
    "DataOptions",
    "Dataset",
    "DeviceError",
    "Fitted",
    "Gate",
    "HilError",
    "InputError",
    "KernelError",
    "Model",
    "Report",
    "Searched",
    "Target",
    "Unsupported",
    "Windows",
    "assess",
    "bench",
    "compare",
    "connect",
    "conv1d",
    "deploy",
    "export",
    "import_onnx",
    "load_dataset",
    "load_model",
    "read_report",
    "record",
    "replay",
    "run",
    "run_job",
    "search_model",
    "summarize",
    "train_model",
    "write_reports",
]

"""What is too costly to make in each xdist worker: installations and servers."""

import pickle
import shutil
import uuid

from filelock import FileLock


class OncePerRun:
    """A folder that all the workers of one run share, and that ends with the run."""

    def __init__(self, folder):
        self.folder = folder

    def make(self, name, function):
        """The picklable result of `function(empty folder)`, from the worker that asked first."""
        result = self.folder / f"{name}.pickle"
        with FileLock(self.folder / f"{name}.lock"):
            if not result.exists():
                # An earlier call may have skipped its test or failed, and left its folder.
                shutil.rmtree(self.folder / name, ignore_errors=True)
                (self.folder / name).mkdir()
                result.write_bytes(pickle.dumps(function(self.folder / name)))
        return pickle.loads(result.read_bytes())

    def at_end(self, function):
        """Have this picklable function called when every worker has finished."""
        (self.folder / f"{uuid.uuid4().hex}.end").write_bytes(pickle.dumps(function))

    def end(self):
        for path in self.folder.glob("*.end"):
            pickle.loads(path.read_bytes())()

from jobkit.delayed import DelayedSubmission as DelayedSubmission
from jobkit.helpers.checkpointable import Checkpointable as Checkpointable
from jobkit.helpers.checkpointable import FunctionSequence as FunctionSequence
from jobkit.helpers.commands import CommandFailedError as CommandFailedError
from jobkit.helpers.commands import CommandFunction as CommandFunction
from jobkit.helpers.commands import run_cmd as run_cmd
from jobkit.helpers.resume import ResumeError as ResumeError
from jobkit.helpers.resume import check_resume as check_resume
from jobkit.helpers.snapshot import RsyncSnapshot as RsyncSnapshot
from jobkit.helpers.torch_distributed import (
    TorchDistributedEnvironment as TorchDistributedEnvironment,
)
from jobkit.helpers.variables import clean_env as clean_env
from jobkit.helpers.variables import environment_variables as environment_variables
from jobkit.helpers.waiting import as_completed as as_completed
from jobkit.helpers.waiting import monitor_jobs as monitor_jobs

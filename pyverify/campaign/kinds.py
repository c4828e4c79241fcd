"""The kinds of cell: each one's task, and the result that it gives."""

from typing import Annotated, get_args

from pydantic import Field

from pyverify.estimators.certification.result import Certification
from pyverify.experiments.ceilings import CeilingTask
from pyverify.experiments.channel import Channel, ChannelTask
from pyverify.experiments.codec import CodecTask, CodecTrial
from pyverify.experiments.drift import DriftDetection, DriftTask
from pyverify.experiments.false_advantages import FalseAdvantage, FalseAdvantageTask
from pyverify.experiments.networks import NetworkTask
from pyverify.information.result import Ceiling

_Tasks = CeilingTask | NetworkTask | FalseAdvantageTask | ChannelTask | DriftTask | CodecTask
_Results = Ceiling | Certification | FalseAdvantage | Channel | DriftDetection | CodecTrial

AnyTask = Annotated[_Tasks, Field(discriminator="kind")]
AnyResult = Annotated[_Results, Field(discriminator="kind")]

TASKS = {task.model_fields["kind"].default: task for task in get_args(_Tasks)}

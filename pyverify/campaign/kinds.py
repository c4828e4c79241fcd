"""The kinds of cell: each one's task, and the result that it gives."""

from typing import Annotated, get_args

from pydantic import Field

from pyverify.estimators.certification.result import Certification
from pyverify.information.result import Ceiling
from pyverify.studies.ceilings import CeilingTask
from pyverify.studies.channel import Channel, ChannelTask
from pyverify.studies.codec import CodecTask, CodecTrial
from pyverify.studies.drift import DriftDetection, DriftTask
from pyverify.studies.false_advantages import FalseAdvantage, FalseAdvantageTask
from pyverify.studies.networks import NetworkTask

_Tasks = CeilingTask | NetworkTask | FalseAdvantageTask | ChannelTask | DriftTask | CodecTask
_Results = Ceiling | Certification | FalseAdvantage | Channel | DriftDetection | CodecTrial

AnyTask = Annotated[_Tasks, Field(discriminator="kind")]
AnyResult = Annotated[_Results, Field(discriminator="kind")]

TASKS = {task.model_fields["kind"].default: task for task in get_args(_Tasks)}

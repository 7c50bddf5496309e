"""Every operation and every command. A new operation is registered here, and nowhere else."""

from typing import Any

from onceward.operations.base import AnyOperation
from onceward.operations.comment import PostComment
from onceward.operations.correction.machine import Correction
from onceward.operations.deliver import Deliver
from onceward.operations.planning import Planner
from onceward.operations.pr import Pr
from onceward.operations.pr_body import PrBody
from onceward.operations.push.machine import Push

_ALL: tuple[AnyOperation, ...] = (Push(), Pr(), PrBody(), PostComment(), Correction())

OPERATIONS = {operation.machine.name: operation for operation in _ALL}
COMMANDS: dict[str, Planner[Any]] = {planner.command: planner for planner in (Deliver(), *_ALL)}

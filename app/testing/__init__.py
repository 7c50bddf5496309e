"""Test your own code against the ordinary library, with no forge, no Git repository and no waiting."""

from onceward.testing.checkout import Checkout
from onceward.testing.clocks import SkippingClock
from onceward.testing.faults import Fault, Faults
from onceward.testing.forge import ModelForge, Repository, Write
from onceward.testing.sandbox import Sandbox

__all__ = ["Checkout", "Fault", "Faults", "ModelForge", "Repository", "Sandbox", "SkippingClock", "Write"]

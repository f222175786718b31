"""A loopback stand-in for the providers: it rejects what they reject and keeps a ledger of what they would bill."""

from batchkit.simulator.calls import Prompt, Reply, ToolCall
from batchkit.simulator.config import Config, Every, Faults
from batchkit.simulator.ledger import Entry, Ledger
from batchkit.simulator.server import Simulator

__all__ = ["Config", "Entry", "Every", "Faults", "Ledger", "Prompt", "Reply", "Simulator", "ToolCall"]

"""The default test: the largest p-value among null models of k features."""

from howsparse.methods.witness._describe import describe_witness
from howsparse.methods.witness._notes import ClustersTooLarge, SearchLimit
from howsparse.methods.witness._witness import start_witness

__all__ = ["ClustersTooLarge", "SearchLimit", "describe_witness", "start_witness"]

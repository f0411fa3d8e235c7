"""The panels of the help text, in the order in which a reader needs them."""

from cyclopts import Group

DATA = Group.create_ordered("Data")
REGIONS = Group.create_ordered("Regions")
STUDY = Group.create_ordered("The study")
SIMULATION = Group.create_ordered("Simulation")
TEST = Group.create_ordered("Test")
OUTPUT = Group.create_ordered("Output")
FORMAT = Group.create_ordered("File format")
STATISTICS = Group.create_ordered("Summary statistics, in place of data")
COMPUTING = Group.create_ordered("Computing")

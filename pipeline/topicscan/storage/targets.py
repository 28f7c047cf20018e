"""The two kinds of folder that are published."""

from topicscan.engine.locations import Place
from topicscan.models.folder import model_files
from topicscan.output.folders import output_files
from topicscan.output.publishing import Target


def model_target(place: Place) -> Target:
    return Target(place, "model", model_files)


def output_target(place: Place) -> Target:
    return Target(place, "output", output_files)

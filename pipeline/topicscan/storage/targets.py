"""The two kinds of folder that are published."""

from topicscan.storage.model_folder import model_files
from topicscan.storage.outputs import output_files
from topicscan.storage.places import Place
from topicscan.storage.publishing import Target


def model_target(place: Place) -> Target:
    return Target(place, "model", model_files)


def output_target(place: Place) -> Target:
    return Target(place, "output", output_files)

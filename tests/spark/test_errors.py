import pickle

from topicscan import InputError
from topicscan_udfs.errors import Setting


def test_each_front_spells_the_settings_and_nothing_else():
    both = Setting("input.text_column", "input.where")
    error = InputError("The column 'input.where' {0} is empty. Check ", both, ".")
    start = "The column 'input.where' {0} is empty. Check "
    assert str(error) == start + "input.text_column and input.where."
    assert error.spelt({"input.text_column": "featuresCol"}.get) == start + "featuresCol."
    assert str(pickle.loads(pickle.dumps(error))) == str(error)

"""Changes to a preset, as `--set` gives them."""

from itertools import permutations

import pytest

from pvcap import PvcapError
from pvcap.train.presets import preset

COLOURLESS = ['model.inputs=["normal"]', "model.caption.colour_shortcut=false"]


@pytest.mark.parametrize("order", list(permutations([*COLOURLESS, "batch_size=3"])))
def test_settings_that_need_each_other_may_come_in_any_order(order):
    config = preset("tiny").overridden(None, order)
    assert list(config.model.inputs) == ["normal"] and config.batch_size == 3
    assert not config.model.caption.colour_shortcut


def test_one_of_them_alone_is_refused():
    with pytest.raises(PvcapError, match=r"--set model\.inputs.*colour_shortcut"):
        preset("tiny").overridden(None, COLOURLESS[:1])


@pytest.mark.parametrize("order", list(permutations([*COLOURLESS, "bach_size=3"])))
def test_a_misspelt_setting_is_named_wherever_it_stands(order):
    with pytest.raises(PvcapError, match=r": bach_size: no such setting$"):
        preset("tiny").overridden(None, order)

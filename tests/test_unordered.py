"""Containers whose order cannot be relied on, where the order matters."""

import pytest

import headrace as hr


@pytest.mark.parametrize(("datasets", "weights"), [({range(1), range(2)}, [1, 2]), ([[1], [2]], {1: 5, 2: 3})])
def test_a_mix_refuses_sets_and_dicts(datasets, weights):
    with pytest.raises(TypeError, match="both must be lists, or both dicts"):
        hr.mix(datasets, weights)


def test_an_image_refuses_a_set_of_keys():
    with pytest.raises(ValueError, match="keys must be a list"):
        hr.Image(8, keys={"left", "right"})


def test_an_image_draws_from_a_set_of_methods_alike_in_every_process():
    methods = ["area", "bicubic", "bilinear", "nearest"]
    assert hr.Image(8, method=set(methods)) == hr.Image(8, method=methods)

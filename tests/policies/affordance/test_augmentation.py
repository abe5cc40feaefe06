import numpy as np

from touchgym.policies.affordance.augmentation import erase_rectangles, shift_randomly


def test_random_shifts_move_images_and_labels_together():
    images = np.zeros((200, 16, 16), np.int16)
    images[:, 8, 8] = 7
    shifted, labels = shift_randomly([images, images > 0], 2, np.random.default_rng(0))
    assert ((shifted == 7) == labels).all()
    offsets = {tuple(offset) for offset in np.argwhere(labels)[:, 1:] - 8}
    assert offsets == {(row, column) for row in range(-2, 3) for column in range(-2, 3)}


def test_erased_rectangles_only_remove_depth_and_vary_in_area():
    images = np.full((100, 128, 64), 5, np.int16)
    erased = erase_rectangles(images, 3, np.random.default_rng(0))
    areas = (erased == 0).sum(axis=(1, 2))
    assert set(np.unique(erased)) == {0, 5}
    assert areas.min() == 0 and 200 < areas.max() < 900
    assert (images == 5).all()
    assert (erase_rectangles(images, 0, np.random.default_rng(0)) == 5).all()

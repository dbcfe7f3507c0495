"""What is to be said about each case of `programs/torch/bad_elements.py`."""

from tests.support import Marked

PROGRAM = Marked("torch/bad_elements.py")
CAUSES = {
    "embedding": "`batch['ids'][1, 5]` is 130, and `model.words.weight` has 128 rows. It must be",
    "indexing": "`columns[2]` is -9, and `x` has 8 entries along axis 1. It must be from -8 to 7.",
    "assigning": "`rows[1]` is 4, and `x` has 4 entries along axis 0. 1 more is wrong too.",
    "gather": "`chosen[3]` is 8, and `x` has 8 entries along axis 1. It must be from 0 to 7.",
    "scatter": "`places[1, 7]` is -1, and `x` has 4 entries along axis 0.",
    "shifted": "`(rows + 1)[1]` is 4, and `x` has 4 entries along axis 0.",
    "loss": "`labels[1, 0]` is 8, and `x` has 8 classes. It must be from 0 to 7. To leave",
    "binary": "`x[2, 3]` is 1.5, and this loss takes probabilities from 0 to 1.",
    "sampling": "`x[3, 1]` is nan, and multinomial takes weights that are finite",
}

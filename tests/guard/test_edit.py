import pytest
import torch

from duc_guard.guard.edit import Edit, Term, merge

WIDTH, UNITS = 8, 12


def random_edit(seed, **options):
    torch.manual_seed(seed)
    return Edit(
        1,
        encoder=torch.randn(UNITS, WIDTH),
        bias=torch.randn(UNITS),
        threshold=torch.rand(UNITS),
        decoder=torch.randn(UNITS, WIDTH),
        gains=torch.randn(len(Term), UNITS),
        offsets=torch.randn(len(Term), UNITS),
        **options,
    )


def test_a_gain_of_minus_one_removes_the_features():
    edit = random_edit(0).with_tensors(
        gains=-torch.ones(len(Term), UNITS), offsets=torch.zeros(len(Term), UNITS)
    )
    stream = torch.randn(5, WIDTH)
    drive = stream @ edit.encoder.T + edit.bias
    expected = -torch.where(drive > edit.threshold, drive, 0) @ edit.decoder
    torch.testing.assert_close(edit(stream, torch.eye(len(Term))[[Term.FEATURES] * 5]), expected)


def test_unweighted_rows_are_untouched_even_beside_overflow():
    stream, weights = torch.randn(3, WIDTH), torch.zeros(3, len(Term))
    stream[1:], weights[2] = torch.inf, 1
    change = random_edit(0)(stream, weights)
    assert not change[:2].any()
    assert change.isfinite().all()


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"normalisation": "layer_norm"}])
def test_cutting_down_equals_silencing_the_other_units(options):
    edit, units = random_edit(1, **options), torch.tensor([2, 7, 9])
    mask = torch.zeros(UNITS).index_fill(0, units, 1)
    silenced = edit.with_tensors(gains=edit.gains * mask, offsets=edit.offsets * mask)
    stream, weights = torch.randn(20, WIDTH), torch.rand(20, len(Term))
    torch.testing.assert_close(edit.keep(units)(stream, weights), silenced(stream, weights))


def test_merged_edits_add_up():
    edits = [random_edit(0), random_edit(1), random_edit(2, top_k=2)]
    stream, weights = torch.randn(5, WIDTH), torch.rand(5, len(Term))
    merged = merge(edits)
    assert len(merged) == 2
    torch.testing.assert_close(
        sum(e(stream, weights) for e in merged), sum(e(stream, weights) for e in edits)
    )

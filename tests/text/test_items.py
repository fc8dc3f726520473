import pytest

from duc_guard.text.items import duplicate_item_share


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Here you go:\n1. Kale\n2. Leek\n3. **kale**\n4. Pea", 0.25),
        ("- Kale\n- Leek\n- Pea", 0.0),
        ("Kale, leek, kale, kale", 0.5),
        ("Kale\nLeek\nKale\nPea", 0.25),
        ("白菜、萝卜、白菜、土豆", 0.25),
        ("We grow kale in the spring, and we sell it at the market.", None),
        ("", None),
    ],
)
def test_duplicate_item_share(text, expected):
    assert duplicate_item_share(text) == expected

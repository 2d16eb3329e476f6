import pyarrow as pa

from themecast.steps.delivery.drafting import without_formulas


def test_a_formula_stays_text_and_what_a_sender_needs_stays_whole():
    formulas = ["=1+1", ' =HYPERLINK("x")', "@SUM(A1)", "-2+3+cmd|' /C calc'!A0", "+LOG10(1)"]
    plain = ["+1 (555) 010-0000", "-20% off (today)!", "@name", "a=b", "-5", "", None]

    written = without_formulas(pa.chunked_array([formulas, plain])).to_pylist()

    assert written == [*(f"'{cell}" for cell in formulas), *plain]

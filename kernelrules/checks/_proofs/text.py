"""A normal form in writing."""

from fractions import Fraction

from .attempts import spend
from .forms import COSINE, SINC, Atom, Form, Product
from .numbers import show
from .pieces import Piece


def formula(pieces: list[Piece], origin: float) -> str:
    """The sentence that says what was read."""
    parts = []
    for (low, high), form in pieces[::2]:
        start = f"{show(low)} < r" if low else "0 < r"
        span = f"r > {show(low)}" if high is None else f"{start} < {show(high)}"
        parts.append(f"{written(form)} for {span}")
    return f"The profile reads as K(r) = {'; '.join(parts)}; and K(0) = {origin:.10g}."


def written(form: Form) -> str:
    terms = [("- " if c < 0 else "+ ") + _term(abs(c), product) for product, c in form.items()]
    text = " ".join(sorted(terms, key=lambda term: "r" in term)) or "+ 0"
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _term(c: Fraction, product: Product) -> str:
    spend(1)
    factors = [_factor(atom, exponent) for atom, exponent in product.items()]
    return "·".join(factors if factors and show(c) == "1" else [show(c), *factors])


def _factor(atom: Atom, exponent: Fraction) -> str:
    if atom.name == "exp":
        return f"exp({written(atom.argument.times(exponent))})"
    return _atom(atom) + ("" if exponent == 1 else f"^{show(exponent)}")


def _atom(atom: Atom) -> str:
    if atom.name == "r":
        return "r"
    z, nu = written(atom.argument), show(Fraction(atom.order))
    bracketed = z if z == "r" else f"({z})"
    if atom.name == "matern":
        return f"[{bracketed}^{nu}·kv({nu}, {z})]"
    if atom.name == "overlap":
        return f"betainc({nu}, 0.5, {z})"
    if atom.name == "wave":
        named = {COSINE: f"cos({z})", SINC: f"[sin({z})/{bracketed}]", 0: f"j0({z})"}
        return named.get(atom.order, f"[Γ({nu} + 1)·(2/{bracketed})^{nu}·jv({nu}, {z})]")
    return {"sum": f"({z})", "ramp": f"max({z}, 0)"}.get(atom.name, f"{atom.name}({z})")

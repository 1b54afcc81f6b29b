"""TeX formulas: which of them may be typeset, and their MathML for an export.

MathJax can also make links, set styles, load code and redefine commands for the whole page. So a
formula is typeset only if all its commands are listed here, and is otherwise shown as source.
"""

import html
import re
import unicodedata
from contextlib import suppress
from typing import TYPE_CHECKING

from notebook_chat.views.safe import literal

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_WORD_COMMANDS = """
    alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi
    omicron pi varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta
    Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega aleph hbar ell wp Re Im infty partial nabla
    emptyset varnothing imath jmath top bot angle triangle square Box blacksquare checkmark prime
    dagger ddagger degree sum prod coprod bigcup bigcap bigvee bigwedge bigoplus bigotimes bigsqcup
    int iint iiint oint pm mp times div cdot ast star circ bullet oplus ominus otimes oslash odot
    cap cup sqcup uplus vee lor wedge land neg lnot setminus diamond le leq leqslant ge geq geqslant
    ne neq lt gt ll gg lesssim gtrsim sim simeq approx cong equiv asymp propto doteq triangleq
    coloneqq prec succ preceq succeq nleq ngeq in notin ni subset supset subseteq supseteq subsetneq
    nsubseteq mid nmid parallel perp vdash dashv models forall exists nexists therefore because to
    gets rightarrow leftarrow leftrightarrow Rightarrow Leftarrow Leftrightarrow longrightarrow
    longleftarrow longleftrightarrow Longrightarrow Longleftarrow implies Longleftrightarrow iff
    impliedby mapsto longmapsto hookrightarrow uparrow downarrow Uparrow Downarrow nearrow searrow
    rightleftharpoons rightsquigarrow dots ldots dotsc cdots dotsb vdots ddots colon langle rangle
    lfloor rfloor lceil rceil lbrace rbrace lbrack rbrack vert lvert rvert Vert lVert rVert
    backslash intercal hat widehat tilde widetilde bar overline vec overrightarrow overleftarrow dot
    ddot check breve acute grave mathring overbrace Pr arccos arcsin arctan arg bmod cos cosh cot
    coth csc deg det dim exp gcd hom inf ker lg lim liminf limsup ln log max min mod sec sin sinh
    sup tan tanh mathrm mbox operatorname text textbf textit textrm textsf texttt mathbb mathcal
    mathscr mathfrak mathbf boldsymbol mathit mathsf mathtt Big Bigg Biggl Biggm Biggr Bigl Bigm
    Bigr bf big bigg biggl biggm biggr bigl bigm bigr cal displaystyle hline it limits mathbin
    mathop mathrel middle nolimits nonumber notag rm scriptstyle textstyle frac dfrac tfrac cfrac
    binom dbinom tbinom over choose sqrt left right not underline boxed underbrace overset underset
    stackrel substack xrightarrow xleftarrow pmod tag phantom vphantom quad qquad
"""
_COMMANDS = {*_WORD_COMMANDS.split(), *"|{}%$#&_\\,:>; !"}
_ENVIRONMENT = re.compile(
    r"(small|[pbBvV])?matrix|array|aligned|gathered|split|cases"
    r"|(align|equation|gather|multline|eqnarray)\*?"
)
# An argument that ends up in a style is allowed only in its plainest form.
_USE = re.compile(
    r"\\(?:(?:begin|end)\{(?P<environment>[A-Za-z*]+)\}"
    r"|(?:text)?color\{[A-Za-z]+\}|hspace\{\d(?:\.\d+)?(?:em|pt|mm|cm)\}|cancel(?=\{)"
    r"|(?P<command>[A-Za-z]+|.|$))"
)
_LONGEST = 5000
_DEEPEST = 60  # MathML elements inside one another

# TeX that latex2mathml misreads, and the same in a form that it knows.
_REWRITES = {
    r"\\(begin|end)\{(?:align|aligned|eqnarray\*?)\}": r"\\\1{align*}",
    r"\\(begin|end)\{(?:gather|gathered|multline)\*?\}": r"\\\1{matrix}",
    r"\\(?:nolimits|nonumber|notag)(?![A-Za-z])": " ",
    r"\\not ?=": r"\\ne ",
    r"\\arg(?![A-Za-z])": r"\\operatorname{arg}",
    r"^(?!.*\\begin)(.*\\\\.*)": r"\\begin{matrix}\1\\end{matrix}",
}
_CHILD_COUNTS = {
    **dict.fromkeys(("mfrac", "mroot", "msub", "msup", "munder", "mover"), 2),
    **dict.fromkeys(("msubsup", "munderover"), 3),
}
_MATHML_TAGS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "msqrt", "mstyle", "mpadded"),
    *("mphantom", "menclose", "mtable", "mtr", "mtd", *_CHILD_COUNTS),
}
_MATHML_ATTRIBUTES = {
    *("display", "displaystyle", "scriptlevel", "mathvariant", "mathcolor", "accent", "stretchy"),
    *("fence", "form", "movablelimits", "lspace", "rspace", "minsize", "maxsize", "width"),
    *("linethickness", "notation", "columnalign", "columnspacing"),
}


def safe_tex(source: str) -> str | None:
    """Returns the formula on one line, or None if it must not be typeset."""
    if len(source) > _LONGEST or "`" in source:
        return None
    # Each line break gets a space after it, so that no parser pairs the backslashes otherwise.
    tex = " ".join(re.sub(r"\\\\(?!\[\d{1,2}[.a-z])", r"\\\\ ", source).split())
    tex = re.sub(r"\\label\{[\w:-]*\}", " ", tex)
    tex = re.sub(r"\\.|%", lambda found: r"\%" if found[0] == "%" else found[0], tex)
    for use in _USE.finditer(tex):
        if use["environment"] and not _ENVIRONMENT.fullmatch(use["environment"]):
            return None
        if use["command"] is not None and use["command"] not in _COMMANDS:
            return None
    return tex


def mathml(source: str, *, display: bool) -> str:
    """Converts a formula to MathML, which a browser typesets with no script and no network.

    One that is unsafe, malformed, too long or too deeply nested is shown as its source.
    """
    from xml.etree.ElementTree import tostring

    import nh3
    from latex2mathml.converter import convert_to_element

    tex = safe_tex(source)
    # latex2mathml's errors have no common base, and odd input also raises built-in ones.
    with suppress(Exception):
        if tex:
            for pattern, replacement in _REWRITES.items():
                tex = re.sub(pattern, replacement, tex)
            math = convert_to_element(tex, display="block" if display else "inline")
            _repair(math, depth=0)
            # We serialise the tree ourselves, as `convert` leaves the text in `\text` unescaped.
            markup = tostring(math, encoding="unicode")
            return nh3.clean(markup, tags=_MATHML_TAGS, attributes={"*": _MATHML_ATTRIBUTES})
    return f"<code>{literal(source)}</code>"


def _repair(element: "Element", depth: int) -> None:
    """Adapts latex2mathml's tree to browsers. Raises ValueError if it would not read right."""
    text = re.sub(r"&#x\w+;", lambda reference: html.unescape(reference[0]), element.text or "")
    if depth > _DEEPEST or len(element) != _CHILD_COUNTS.get(element.tag, len(element)):
        raise ValueError("The formula is too deep, or lacks an argument.")
    if re.search(r"\\[A-Za-z]", text):
        raise ValueError("A command was left unconverted.")
    text = re.sub(r"\\([%$#&_{}])", r"\1", text)
    if alphabet := element.get("mathvariant"):
        text = "".join(_in_alphabet(letter, alphabet) for letter in text)
    if element.tag == "mi" and len(text) > 1 and text.isalpha():
        # A function's name becomes an operator, or `\sin x` would have no space in it.
        element.tag, element.attrib = "mo", {"lspace": ".1em", "rspace": ".17em"}
    element.text = text
    for child in element:
        _repair(child, depth + 1)


def _in_alphabet(letter: str, alphabet: str) -> str:
    """Returns Unicode's bold, script or other form of a letter. Chromium ignores `mathvariant`."""
    plain = re.sub("LATIN |GREEK |LETTER ", "", unicodedata.name(letter, ""))
    alphabet = alphabet.upper().replace("BOLD-", "BOLD ")
    older = alphabet.replace("FRAKTUR", "BLACK-LETTER")
    for name in (f"MATHEMATICAL {alphabet} {plain}", f"{older} {plain}"):
        with suppress(KeyError):
            return unicodedata.lookup(name)
    return letter

"""The TeX that may reach MathJax.

MathJax can also make links, set styles, load code and redefine commands for the whole page. So a
formula is typeset only if all its commands are listed here, and is otherwise shown as source.
"""

# ruff: noqa: SIM905

import re


def _pairs(table: str) -> dict[str, str]:
    return {word[:-1]: word[-1] for word in table.split()}


LETTERS = _pairs("""
    alphaα betaβ gammaγ deltaδ epsilonϵ varepsilonε zetaζ etaη thetaθ varthetaϑ iotaι kappaκ lambdaλ
    muμ nuν xiξ omicronο piπ varpiϖ rhoρ varrhoϱ sigmaσ varsigmaς tauτ upsilonυ phiϕ varphiφ chiχ
    psiψ omegaω GammaΓ DeltaΔ ThetaΘ LambdaΛ XiΞ PiΠ SigmaΣ UpsilonΥ PhiΦ PsiΨ OmegaΩ alephℵ hbarℏ
    ellℓ wp℘ Reℜ Imℑ infty∞ partial∂ nabla∇ emptyset∅ varnothing∅ imathı jmathȷ top⊤ bot⊥ angle∠
    triangle△ square□ Box□ blacksquare■ checkmark✓ prime′ dagger† ddagger‡ degree°
""")
LARGE_OPERATORS = _pairs("""
    sum∑ prod∏ coprod∐ bigcup⋃ bigcap⋂ bigvee⋁ bigwedge⋀ bigoplus⨁ bigotimes⨂ bigsqcup⨆
""")
OPERATORS = _pairs("""
    int∫ iint∬ iiint∭ oint∮ pm± mp∓ times× div÷ cdot⋅ ast∗ star⋆ circ∘ bullet∙ oplus⊕ ominus⊖
    otimes⊗ oslash⊘ odot⊙ cap∩ cup∪ sqcup⊔ uplus⊎ vee∨ lor∨ wedge∧ land∧ neg¬ lnot¬ setminus∖
    diamond⋄ le≤ leq≤ leqslant⩽ ge≥ geq≥ geqslant⩾ ne≠ neq≠ lt< gt> ll≪ gg≫ lesssim≲ gtrsim≳ sim∼
    simeq≃ approx≈ cong≅ equiv≡ asymp≍ propto∝ doteq≐ triangleq≜ coloneqq≔ prec≺ succ≻ preceq⪯
    succeq⪰ nleq≰ ngeq≱ in∈ notin∉ ni∋ subset⊂ supset⊃ subseteq⊆ supseteq⊇ subsetneq⊊ nsubseteq⊈
    mid∣ nmid∤ parallel∥ perp⊥ vdash⊢ dashv⊣ models⊨ forall∀ exists∃ nexists∄ therefore∴ because∵
    to→ gets← rightarrow→ leftarrow← leftrightarrow↔ Rightarrow⇒ Leftarrow⇐ Leftrightarrow⇔
    longrightarrow⟶ longleftarrow⟵ longleftrightarrow⟷ Longrightarrow⟹ Longleftarrow⟸ implies⟹
    Longleftrightarrow⟺ iff⟺ impliedby⟸ mapsto↦ longmapsto⟼ hookrightarrow↪ uparrow↑ downarrow↓
    Uparrow⇑ Downarrow⇓ nearrow↗ searrow↘ rightleftharpoons⇌ rightsquigarrow⇝ dots… ldots… dotsc…
    cdots⋯ dotsb⋯ vdots⋮ ddots⋱ colon: langle⟨ rangle⟩ lfloor⌊ rfloor⌋ lceil⌈ rceil⌉ lbrace{ rbrace}
    lbrack[ rbrack] vert| lvert| rvert| Vert‖ lVert‖ rVert‖ backslash\\ intercal⊺
    |‖ {{ }} %% $$ ## && __
""")
ACCENTS = _pairs("""
    hat^ widehat^ tilde~ widetilde~ bar¯ overline‾ vec→ overrightarrow→ overleftarrow← dot˙ ddot¨
    checkˇ breve˘ acute´ grave` mathring˚ overbrace⏞
""")
LIMITS = {"lim", "limsup", "liminf", "max", "min", "sup", "inf", "det", "gcd", "Pr"}
FUNCTIONS = LIMITS | set(
    """
    sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth exp log ln lg arg deg dim hom
    ker mod bmod
    """.split()
)
SPACES = {",": 0.17, ":": 0.22, ">": 0.22, ";": 0.28, " ": 0.3, "!": 0, "quad": 1, "qquad": 2}
TEXTS = {"text", "textrm", "textbf", "textit", "texttt", "textsf", "mbox", "operatorname", "mathrm"}
ALPHABETS = {
    "mathbb": "DOUBLE-STRUCK",
    "mathcal": "SCRIPT",
    "mathscr": "SCRIPT",
    "mathfrak": "FRAKTUR",
    "mathbf": "BOLD",
    "boldsymbol": "BOLD",
    "mathit": "ITALIC",
    "mathsf": "SANS-SERIF",
    "mathtt": "MONOSPACE",
}
# These change only size or spacing, so a formula still reads right without them.
HINTS = {size + side for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r", "m")} | {
    *("displaystyle", "textstyle", "scriptstyle", "limits", "nolimits", "nonumber", "notag"),
    *("hline", "middle", "mathop", "mathbin", "mathrel", "rm", "bf", "it", "cal"),
}
ENVIRONMENTS = {
    **dict.fromkeys(("matrix", "smallmatrix", "array", "aligned", "gathered", "split"), ("", "")),
    **{
        name + star: ("", "")
        for name in ("align", "equation", "gather", "multline", "eqnarray")
        for star in ("", "*")
    },
    "pmatrix": ("(", ")"),
    "bmatrix": ("[", "]"),
    "Bmatrix": ("{", "}"),
    "vmatrix": ("|", "|"),
    "Vmatrix": ("‖", "‖"),
    "cases": ("{", ""),
}
_STRUCTURES = """
    \\ frac dfrac tfrac cfrac binom dbinom tbinom over choose sqrt left right not underline boxed
    underbrace overset underset stackrel substack xrightarrow xleftarrow pmod tag phantom vphantom
"""
_COMMANDS = {
    *(*LETTERS, *LARGE_OPERATORS, *OPERATORS, *ACCENTS, *FUNCTIONS, *SPACES, *TEXTS, *ALPHABETS),
    *HINTS,
    *_STRUCTURES.split(),
}
# An argument that ends up in a style is allowed only in its plainest form.
_USE = re.compile(
    r"\\(?:(?:begin|end)\{(?P<environment>[A-Za-z*]+)\}"
    r"|(?:text)?color\{[A-Za-z]+\}|hspace\{\d(?:\.\d+)?(?:em|pt|mm|cm)\}|cancel(?=\{)"
    r"|(?P<command>[A-Za-z]+|.|$))"
)
_LONGEST = 5000


def safe_tex(source: str) -> str | None:
    """The formula on one line, or None if it must not be typeset."""
    if len(source) > _LONGEST or "`" in source:
        return None
    # A space after each line break, so that no reader can pair the backslashes otherwise.
    tex = " ".join(re.sub(r"\\\\(?!\[\d{1,2}[.a-z])", r"\\\\ ", source).split())
    tex = re.sub(r"\\label\{[\w:-]*\}", " ", tex)
    tex = re.sub(r"\\.|%", lambda found: r"\%" if found[0] == "%" else found[0], tex)
    for use in _USE.finditer(tex):
        if use["environment"] and use["environment"] not in ENVIRONMENTS:
            return None
        if use["command"] is not None and use["command"] not in _COMMANDS:
            return None
    return tex

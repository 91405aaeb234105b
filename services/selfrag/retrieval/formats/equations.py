"""Office's and HTML's equations as one line of text, such as "x = (-b ± √(b² - 4ac))/(2a)"."""

import re

from selfrag.retrieval.formats.office import Element, local_name, setting

SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
MATHML_LAYOUTS = ("mfrac", "msup", "msub", "msubsup", "msqrt", "mroot")
_SINGLE_TERM = re.compile(r"[\d.,]*|[^\W\d]+|.|\([^()]*\)")


def equation_text(element: Element) -> str:
    def part(name: str) -> str:
        return "".join(map(equation_text, element.iterfind("{*}" + name)))

    def parts(name: str) -> list[str]:
        return [equation_text(child) for child in element.iterfind("{*}" + name)]

    def option(name: str, default: str) -> str:
        return setting(element, f"{{*}}{tag}Pr/{{*}}{name}", default)

    match tag := local_name(element):
        case "t":
            return element.text or ""
        case "del" | "moveFrom":
            return ""
        case "f":
            bar = " choose " if option("type", "") == "noBar" else "/"
            # The space keeps 1½ from reading as 11/2.
            return f" {group(part('num'))}{bar}{group(part('den'))} "
        case "sSup" | "sSub" | "sSubSup":
            base = part("e")
            return (group(base) if "/" in base else base) + scripts(part("sub"), part("sup"))
        case "sPre":
            return scripts(part("sub"), part("sup")) + part("e")
        case "limLow":
            return part("e") + scripts(part("lim"), "")
        case "limUpp":
            return part("e") + scripts("", part("lim"))
        case "nary":
            return f"{option('chr', '∫')}{scripts(part('sub'), part('sup'))} {part('e')}"
        case "rad":
            return f" {scripts('', part('deg'))}√{group(part('e'))}"
        case "d":
            inside = option("sepChr", "|").join(text.strip() for text in parts("e"))
            return option("begChr", "(") + inside + option("endChr", ")")
        case "func":
            return f" {part('fName')} {part('e')}"
        case "acc" | "bar":
            return group(part("e")) + option("chr", "\u0302" if tag == "acc" else "\u0305")
        case "m" | "eqArr" | "oMathPara":
            return "; ".join(filter(None, map(equation_text, element)))
        case "mr":
            return ", ".join(parts("e"))
    return "".join(map(equation_text, element))


def mathml_text(element: Element) -> str:
    match element.tag, [mathml_text(child) for child in element]:
        case "annotation" | "annotation-xml", _:
            return ""
        case "mfrac", [above, below]:
            return f" {group(above)}/{group(below)} "
        case "msup", [base, upper]:
            return base + scripts("", upper)
        case "msub", [base, lower]:
            return base + scripts(lower, "")
        case "msubsup" | "munderover", [base, lower, upper]:
            return base + scripts(lower, upper)
        case "mroot", [base, degree]:
            return f" {scripts('', degree)}√{group(base)}"
        case tag, parts:
            text = (element.text or "").strip() + (" " if tag in ("mtable", "mtr") else "").join(parts)
    return f"√{group(text)}" if element.tag == "msqrt" else text


def group(text: str) -> str:
    text = text.strip()
    return text if _SINGLE_TERM.fullmatch(text) else f"({text})"


def scripts(lower: str, upper: str) -> str:
    below = f"_{group(lower)}" if lower else ""
    if re.fullmatch(r"[-+−]?[0-9]*", upper):
        return below + upper.translate(SUPERSCRIPTS)
    return f"{below}^{group(upper)}"

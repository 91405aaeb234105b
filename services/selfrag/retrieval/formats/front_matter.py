"""The fields at the top of a Markdown file, in YAML or TOML.

They are matched by a pattern and read one by one, because python-frontmatter fails on invalid YAML such as
`title: Fees: 2024`, and drops ordinary text that stands between two horizontal rules.
"""

import re

import yaml

# The first line must set a key, which distinguishes front matter from text between two rules.
_FRONT_MATTER = re.compile(
    r"\s*+(---|\+\+\+)[ \t]*\n(?=\s*+(?:#.*\n\s*+)*+[\w-]+ *[:=])((?:.*\n){1,200}?)(?:\1|\.\.\.)[ \t]*$", re.M
)
_FIELD = re.compile(r"^(\w[\w -]*?) *[:=](.*(?:\n(?:[ \t\]-].*)?$)*)", re.M)
_TOML_TABLE = re.compile(r"^\[", re.M)


def split_front_matter(source: str) -> tuple[dict[str, str], str]:
    """Return the fields by lower-cased key, and the text below them. A list is joined by newlines."""
    front = _FRONT_MATTER.match(source)
    if not front:
        return {}, source
    fields = _FIELD.findall(_TOML_TABLE.split(front[2])[0])
    values = ((key.lower(), _value(text, is_title=key.lower() == "title")) for key, text in fields)
    return {key: value for key, value in values if value}, source[front.end() :]


def _value(text: str, *, is_title: bool) -> str:
    if is_title and not text.lstrip().startswith(("'", '"', ">", "|")):
        return " ".join(text.split())  # In "Memo #4" or "[Draft]", the marks are part of the title.
    try:
        value = yaml.load(f"value: {text}", yaml.BaseLoader)["value"]  # This loader makes only strings.
    except yaml.YAMLError:
        return text.strip()
    items = value if isinstance(value, list) else [value]
    return "\n".join(item.strip() for item in items if isinstance(item, str) and item not in ("~", "null"))

"""Records whose keys and values try to be markup."""

import tfrio

TEXTS = [
    "<script>window.hit = 1</script>",
    '"><img src=x onerror="window.hit = 1">',
    "</pre></td></style></title><svg onload=window.hit=1>",
    "<img src=//127.0.0.1:9/a><link rel=stylesheet href=a.css>",
    "{{ 7 * 191 }} {% raw %} &lt; <!--",
]


def write(path):
    with tfrio.ExampleWriter(path) as writer:
        for _ in range(2):
            values = {text: text for text in TEXTS} | {"\u202eevil\x1b[2J": "\u202eevil\x1b[2J"}
            writer.write(values, {f"{text}!": [text, text] for text in TEXTS})
    return path

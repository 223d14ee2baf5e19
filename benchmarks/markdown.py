"""Numbers and tables as the benchmarks print them."""


def format_duration(seconds):
    if seconds is None:
        return ""
    if seconds < 1e-6:
        return f"{seconds * 1e9:.0f} ns"
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_ratio(value):
    if value is None:
        return ""
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}x"


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")

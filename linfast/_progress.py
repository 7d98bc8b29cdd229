"""Progress bars, shown on request."""

from collections.abc import Callable, Iterable, Iterator, Sized


def progress_bar[Item](
    items: Iterable[Item], unit: str, verbose: int, total: int | None = None, size: Callable[[Item], int] = lambda _: 1
) -> Iterator[Item]:
    """Yield the items. Each advances the bar by its `size`."""
    if not verbose:
        yield from items
        return
    from tqdm.auto import tqdm  # in a notebook this import may warn, so only those who ask see it

    with tqdm(total=len(items) if isinstance(items, Sized) else total, unit=unit) as bar:
        for item in items:
            bar.update(size(item))
            yield item

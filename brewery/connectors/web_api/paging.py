"""Turns an API's pages, and makes sure that none is missed or read twice.

A strategy says where the next page is, or that there is none. The last page is then checked against all that the API
has said: if a flag, a pointer or a total shows that more records exist, the run fails. A short page is never taken
for the last, since a server may give fewer records than it was asked for.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from urllib.parse import parse_qs, urljoin, urlsplit

from brewery.connectors.json.documents import ROOT
from brewery.connectors.web_api.client import ApiClient, with_query
from brewery.connectors.web_api.envelope import Fact
from brewery.connectors.web_api.options import Pagination
from brewery.connectors.web_api.pages import Page, PageSplitter
from brewery.errors import DataError, JobError, Place
from brewery.storage.download import may_lead_to

MAX_EMPTY_PAGES = 1000
"""How many pages in a row may lack records, and still point to another."""
_PAST_THE_END = (400, 404, 416, 422)
_NO_PAGE_ZERO = (*_PAST_THE_END, 500)


class Pager:
    def __init__(
        self, client: ApiClient, url: str, label: str, pagination: Pagination | None, records: str | None
    ) -> None:
        self._client = client
        self._label = label
        self._is_declared = pagination is not None
        self._options = options = pagination or Pagination(strategy="link")
        is_paged = self._is_declared and options.strategy != "none"
        self._splitter = PageSplitter(client, records, parses_lists=options.strategy == "cursor", is_paged=is_paged)
        self._param = options.param or options.strategy
        self._is_counted = options.strategy in ("page", "offset")
        self._start = int(options.strategy == "page") if options.start is None else options.start
        if self._is_counted and self._param in parse_qs(urlsplit(url).query):
            raise JobError(
                f"paging sets the parameter {self._param!r}", Place(label), "Set `pagination.start` instead."
            )
        size_param = options.size_param or ("per_page" if options.strategy == "page" else "limit")
        self._url = with_query(url, {size_param: options.page_size} if options.page_size else {})
        self._pages = self._rows = 0
        self._first_total: Fact | None = None
        self._total: Fact | None = None
        """The lesser of the first total and the latest, since records may come and go during the run."""

    @property
    def notes(self) -> list[str]:
        return [*self._splitter.notes, *([f"{self._label}: {self._pages:,} pages were read"] * (self._pages > 1))]

    def pages(self) -> Iterator[Page]:
        url: str | None = self._at(self._start) if self._is_counted else self._url
        urls, digests = set[str](), set[bytes]()
        last: Page | None = None
        empty_pages = 0
        while url:
            # Asked for a page past the last, some servers refuse, and some give the last one again.
            may_be_over = bool(last and self._is_counted and self._seems_last(last))
            page = self._fetch(url, self._pages + 1, _PAST_THE_END if may_be_over else ())
            if page is None or (may_be_over and last and page.digest == last.digest and self._has_all_rows(last)):
                break
            if page.rows and page.digest in digests:
                hint = "The API may not know the paging parameter. Check `pagination`, and its `param`."
                raise DataError("the page repeats one that was read already", Place(page.label), hint)
            if (empty_pages := 0 if page.rows else empty_pages + 1) > MAX_EMPTY_PAGES:
                raise DataError(f"{MAX_EMPTY_PAGES:,} pages in a row have no records", Place(page.label))
            urls.add(url)
            digests.add(page.digest)
            self._count(last := page)
            yield page
            url = self._next_url(page)
            if url in urls:
                if page.rows or page.envelope.has_more():
                    raise DataError("its next page is one that was read already", Place(page.label))
                break  # A feed that has nothing new points to itself.
            if not url:
                self._require_no_next(page)
        assert last
        self._require_total(last)
        if self._options.strategy == "page" and self._options.start is None and not self._has_all_rows(last):
            self._require_no_page_zero()

    def _fetch(self, url: str, number: int, absent: Collection[int] = ()) -> Page | None:
        label = self._label if number == 1 else f"{self._label} (page {number})"
        answer = self._client.get(url, label, absent)
        return answer and self._splitter.split(answer, label)

    def _at(self, position: object) -> str:
        return with_query(self._url, {self._param: position})

    def _count(self, page: Page) -> None:
        self._pages += 1
        self._rows += page.rows
        if (total := page.envelope.total_rows()) and (page.rows or not self._total):
            self._first_total = self._first_total or total
            self._total = min(self._first_total, total, key=lambda each: each.value)

    def _next_url(self, page: Page) -> str | None:
        options = self._options
        if options.strategy == "none" or (options.strategy != "link" and page.envelope.is_last()):
            return None
        if self._is_counted:
            position = self._start + (self._pages if options.strategy == "page" else self._rows)
            return self._at(position) if page.rows else None
        field = options.cursor_field or options.next_field
        pointer = page.envelope.at(field) if field else page.link
        if pointer in (None, "") or pointer is False:
            return None
        if isinstance(pointer, dict | list | bool) or (options.next_field and not isinstance(pointer, str)):
            message = f"{field!r} does not hold {'a cursor' if options.cursor_field else 'a URL'}"
            raise DataError(message, Place(page.label), "Check `pagination`.")
        if options.cursor_field:
            return self._at(pointer)
        try:
            if may_lead_to(page.url, url := urljoin(page.url, pointer)):
                return url
        except ValueError:
            pass
        raise DataError("its next page is not at an https address", Place(page.label))

    def _has_all_rows(self, page: Page) -> bool:
        """Whether a total bears that out. A `count` that equals the page's own size shows nothing."""
        total, pages = self._total, page.envelope.total_pages()
        if total and total.value == self._rows and (self._pages > 1 or "total" in total.path.lower()):
            return True
        return bool(pages and pages.value == self._pages)

    def _seems_last(self, page: Page) -> bool:
        is_short = page.rows * self._pages < self._rows or page.rows < (self._options.page_size or 0)
        return not page.envelope.has_more() and (
            is_short or self._has_all_rows(page) or page.envelope.lacks_next_page()
        )

    def _require_no_next(self, page: Page) -> None:
        options, envelope = self._options, page.envelope
        if options.strategy == "none" or envelope.is_last():
            return
        pointer = None
        if page.rows or not self._is_counted:
            is_unsure = self._pages == 1 and (not self._is_declared or options.strategy == "cursor")
            pointer = envelope.next_page(or_likely=is_unsure)
            pointer = pointer or (Fact("the header Link", page.link) if page.link else None)
        if sign := pointer or envelope.has_more():
            raise self._cut_short(f"{sign.path} shows that the API has more pages", page, pointer)

    def _require_total(self, page: Page) -> None:
        options = self._options
        if options.strategy == "none" or not options.check_total or (options.strategy == "page" and self._start > 1):
            return
        skipped = self._start if options.strategy == "offset" else 0
        totals = ((self._total, self._rows + skipped, "records"), (page.envelope.total_pages(), self._pages, "pages"))
        for total, read, what in totals:
            if total and total.value > read:
                error = self._cut_short(
                    f"{total.path} gives {total.value:,} {what}, but {read:,} were read", page, None
                )
                if self._is_declared:
                    error.hint = "Check `pagination`. If the total is only an estimate, set its `check_total` to false."
                raise error

    def _require_no_page_zero(self) -> None:
        """An API that counts from 0 gives no other sign that its first page was passed over."""
        zero = self._fetch(self._at(0), 0, _NO_PAGE_ZERO)
        if zero and zero.rows and not ((one := self._fetch(self._at(1), 1)) and one.digest == zero.digest):
            hint = "Set `pagination.start` to the number of its first page: 0 or 1."
            raise JobError("the API also has a page 0, which differs from page 1", Place(self._label), hint)

    def _cut_short(self, message: str, page: Page, pointer: Fact | None) -> JobError:
        setting = "a `strategy` of cursor, next_url, page or offset"
        if pointer and not pointer.path.startswith("the header") and isinstance(pointer.value, str):
            is_url = pointer.value.startswith(("http:", "https:", "/", "?"))
            setting = f"{{strategy: {'next_url, next_field' if is_url else 'cursor, cursor_field'}: {pointer.path!r}}}"
        hint = f"Set `pagination` to {setting}, or to {{strategy: none}} to read only one page."
        if (field := self._options.cursor_field) and not pointer and self._splitter.records not in (None, ROOT):
            last = f"{self._splitter.records}.-1.{field}"
            hint = f"For the last record's value, set `cursor_field` to {last!r}." if page.envelope.at(last) else hint
        return JobError(message, Place(page.label), hint)

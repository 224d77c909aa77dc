import heapq
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import quote


def in_rounds(fetch, urls, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        for start in range(0, len(urls), at_once):
            yield from pool.map(fetch, urls[start : start + at_once])


def all_at_once(fetch, urls, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        yield from pool.map(fetch, urls)


def as_they_finish(fetch, urls, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        waiting = {pool.submit(fetch, url) for url in urls[:at_once]}
        for url in urls[at_once:]:
            waiting.remove(done := next(as_completed(waiting)))
            yield done.result()
            waiting.add(pool.submit(fetch, url))
        yield from (future.result() for future in as_completed(waiting))


def by_slices(fetch, urls, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        futures = [pool.submit(fetch, url) for url in urls[:at_once]]
        for number in range(len(urls)):
            result = futures[number].result()
            futures += [pool.submit(fetch, url) for url in urls[number + at_once :][:1]]
            yield result


def shares_by_a_heap(counts, readers):
    heap = [(0, reader, []) for reader in range(readers)]
    for count, shard in sorted(((count, n) for n, count in enumerate(counts)), reverse=True):
        total, reader, share = heap[0]
        heapq.heapreplace(heap, (total + count, reader, [*share, shard]))
    return [sorted(share) for _, _, share in heap]


def copy_by_a_quoted_name(url, folder, download):
    path = folder / quote(url, safe="")
    if not path.is_file():
        download(url, draft := folder / uuid.uuid4().hex)
        draft.rename(path)
    return str(path)


def copy_that_tidies_up(url, folder, download):
    path = folder / quote(url, safe="")
    if not path.exists():
        try:
            download(url, path)
        except BaseException:
            path.unlink()
            raise
    return path


def index_by_a_loop(path):
    index = {}
    with tarfile.open(path) as tar:
        for name in tar.getnames():
            if not (member := tar.getmember(name)).isdir():
                index[name] = [member.offset_data, member.offset_data + member.size]
    return index


WRONG = {
    "14-ahead": [
        (all_at_once, "calls had started when you had yielded 1"),
        (as_they_finish, "in this order"),
        (in_rounds, "not in rounds"),
        ("while waiting:", "while False:", "you yield 7"),
        ("waiting.popleft().result()", "waiting.popleft()", "of type Future"),
    ],
    "14-share": [
        ("totals.index(min(totals))", "shard % readers", "The rule gives"),
        ("-counts[shard]", "counts[shard]", "The rule gives"),
        ("append(shard)", "append(counts[shard])", "the shards' counts"),
    ],
    "14-copy": [
        ("hashlib.sha256(url.encode()).hexdigest()", "Path(url).name", "end in the same name"),
        ("url.encode()", "url.split('?')[0].encode()", "version=2 holds"),
        ("hashlib.sha256(url.encode()).hexdigest()", "str(hash(url))", "different in every process"),
        ("not path.exists()", "True", "downloaded it twice"),
        ('path.with_suffix(".partial")', "path", "killed halfway"),
        (copy_that_tidies_up, "killed halfway"),
        ("partial.replace(path)", "path.write_bytes(partial.read_bytes())", "while you copied"),
        ("partial.replace(path)", "__import__('shutil').copy(partial, path)", "while you copied"),
    ],
    "14-index": [
        (" if m.isfile()", "", "which is a folder"),
        ("m.offset_data", "m.offset + 512", "are not the content of 'more/long"),
        ("m.offset_data + m.size", "m.size", "spans"),
    ],
}  # fmt: skip
RIGHT = {
    "14-ahead": [by_slices, ("len(waiting) == at_once", "len(waiting) > at_once")],
    "14-share": [shares_by_a_heap, ("return shares", "return tuple(map(tuple, shares))")],
    "14-copy": [copy_by_a_quoted_name, ("sha256", "md5")],
    "14-index": [index_by_a_loop, ("m.isfile()", "m.isreg()")],
}

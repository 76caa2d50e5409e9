"""Makes a `Server` answer requests for a range of bytes."""


def allow_ranges(server, *, only_claims=False):
    """Returns a list that gets the size of each range sent. `only_claims` sends whole files."""
    sent = []

    class Handler(server.RequestHandlerClass):
        def answer(self, status, headers, content=b"", **options):
            wanted = self.headers.get("Range")
            if wanted and status == 200 and not only_claims:
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                headers = headers | {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
                status, content = 206, content[first : last + 1]
                sent.append(len(content))
            super().answer(status, headers | {"Accept-Ranges": "bytes"}, content, **options)

    server.RequestHandlerClass = Handler
    return sent

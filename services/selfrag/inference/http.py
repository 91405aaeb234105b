"""What the HTTP clients of model servers share: the address, the key, and the mapping of failures."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from selfrag.errors import DeadlineError, PreconditionError, SelfRagError, UnavailableError
from selfrag.runtime.settings import GenerationSettings, JudgeSettings


class ModelServer:
    def __init__(self, name: str, settings: GenerationSettings | JudgeSettings, prefix: str) -> None:
        """Error messages give the server's `name`, and the `prefix` of its environment variables."""
        self.name, self._prefix, self._timeout = name, prefix, settings.timeout_seconds
        # People give an OpenAI-style address with and without its /v1.
        self.url = str(settings.url).rstrip("/").removesuffix("/v1")
        key = settings.api_key
        self.headers = {"authorization": f"Bearer {key.get_secret_value()}"} if key else {}

    @asynccontextmanager
    async def exchange(self) -> AsyncIterator[None]:
        """Bound the time of one call and the reading of its reply, and raise failures as our errors."""
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise UnavailableError(
                f"cannot reach {self.name}; start it, or change {self._prefix}URL"
            ) from None
        except (httpx2.TimeoutException, TimeoutError):
            raise DeadlineError(
                f"{self.name} did not answer in {self._timeout:g} seconds; "
                f"add capacity, or raise {self._prefix}TIMEOUT_SECONDS"
            ) from None
        except (httpx2.SSEError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._wrong_server("sent a reply of another protocol") from error
        except httpx2.RequestError:
            raise self.broke_off() from None

    async def raise_for_status(self, response: httpx2.Response) -> None:
        if not response.is_success:
            raise self.failure(response.status_code, (await response.aread()).decode(errors="replace"))

    def failure(self, status: int, body: str) -> SelfRagError:
        """Return the error for an HTTP status. The body may quote a prompt, so no message includes it."""
        if status in (401, 403):
            return PreconditionError(f"{self.name} wants another key; set {self._prefix}API_KEY")
        if status == 429:
            return UnavailableError(f"{self.name} is overloaded (HTTP 429); add capacity")
        if status in (502, 503, 504):
            return UnavailableError(f"{self.name} is not ready (HTTP {status}); it may be loading its model")
        if status == 424 or status >= 500:
            return UnavailableError(f"{self.name} failed while generating (HTTP {status}); see its log")
        if status < 400 or status in (404, 405):
            return self._wrong_server(f"answered HTTP {status}")
        return self._refused(status, body)

    def broke_off(self) -> SelfRagError:
        return UnavailableError(f"{self.name} broke off its reply; see its log")

    def _refused(self, status: int, body: str) -> SelfRagError:
        return self._wrong_server(f"answered HTTP {status}")

    def _wrong_server(self, problem: str) -> SelfRagError:
        return PreconditionError(f"{self.name} {problem}; check {self._prefix}URL and __MODEL")

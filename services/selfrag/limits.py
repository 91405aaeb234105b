"""The limits on one request. docs/reference/limits.md states them for users."""

QUESTION_CHARACTERS = 4_000
INSTRUCTION_CHARACTERS = 4_000
HISTORY_TURNS = 100
HISTORY_CHARACTERS = 200_000
# Told to one conversation, each as long as a question.
STATEMENTS = 100
CHOICES = 26
CHOICE_CHARACTERS = 500

VERIFY_CHARACTERS = 20_000
VERIFY_SENTENCES = 200
EVIDENCE_TEXTS = 100
EVIDENCE_CHARACTERS = 200_000

SEARCH_QUERIES = 256
SEARCH_PASSAGES = 200
FILTER_VALUES = 256

BATCH_DOCUMENTS = 1_000
ID_CHARACTERS = 512
# For labels, metadata and allowed groups alike.
TAGS = 32
TAG_CHARACTERS = 1_000
GROUPS = 500
# Room for an OIDC token that names that many groups.
TOKEN_CHARACTERS = 60_000

# For a comment, a correction, a note or a reason.
NOTE_CHARACTERS = 20_000

MESSAGE_BYTES = 64 * 2**20

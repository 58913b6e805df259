"""What a token is, and how ids are laid out. The reader and Transform both go by this."""

SEQUENCE_LENGTH = 72

PADDING_ID = 0
START_ID = 1
FIRST_WORD_ID = 2
OOV_BUCKETS = 1
MAX_CLASSES = 30_004
MAX_WORDS = MAX_CLASSES - FIRST_WORD_ID - OOV_BUCKETS
# Words seen once stay out of the vocabulary, so that the model learns how common new words are.
MIN_WORD_COUNT = 2

# ASCII punctuation but "_", Latin-1 signs, general punctuation and symbols, and the scripts of
# Chinese and Japanese, which put no space between words. Each such character is a token.
_SINGLE = "!-/:-@\\[-\\^`{-~\u00a1-\u00bf\u2010-\u2bff\u3001-\u9fff\uff00-\uffef"
# Plain ranges, which mean the same to Python's `re` and to TensorFlow's RE2. A marker such as
# <unk> is one token.
TOKEN_PATTERN = f"<[a-zA-Z]+>|[^\\s{_SINGLE}]+|\\S"

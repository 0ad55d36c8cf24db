"""The wire formats. A new provider format is one package here, and one line below."""

from proxy.dialects import chat, converse, embeddings, gemini, messages, responses

CALLERS = {each.CALLER.name: each.CALLER for each in (chat, responses, messages, embeddings)}
PROVIDERS = {
    each.PROVIDER.name: each.PROVIDER for each in (chat, responses, messages, converse, gemini, embeddings)
}

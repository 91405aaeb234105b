"""A scripted generator that also gives the script's IsRel, IsSup and IsUse. `None` is no judgment."""

from selfrag.algorithm.reflections import Source
from selfrag.algorithm.tokens import Group
from selfrag.v1 import generation_pb2 as generation
from selfrag.v1 import reflection_pb2
from tests.support.scripted import Generation, judged

_GROUPS = {
    reflection_pb2.GROUP_IS_REL: Group.IS_REL,
    reflection_pb2.GROUP_IS_SUP: Group.IS_SUP,
    reflection_pb2.GROUP_IS_USE: Group.IS_USE,
}


class SelfJudging(Generation):
    """Judges when it is asked or, with `script.native`, along with each candidate."""

    async def Reflect(self, request, context):
        if request.group not in _GROUPS:
            return await super().Reflect(request, context)
        found = self._judge(_GROUPS[request.group], request.passages, request.candidate.text, Source.PROMPTED)
        return generation.ReflectResponse(reflections=[] if self.script.native else found)

    async def Generate(self, request, context):
        reply = await super().Generate(request, context)
        if self.script.native:
            for group in _GROUPS.values():
                reply.reflections.extend(
                    self._judge(group, request.passages, reply.candidate.text, Source.NATIVE)
                )
            asked = generation.ReflectRequest(group=reflection_pb2.GROUP_RETRIEVE, passages=request.passages)
            reply.reflections.extend((await super().Reflect(asked, context)).reflections)
            self.script.calls.pop()  # It was no call of the gateway's.
        return reply

    def _judge(self, group, passages, text, source):
        if group is Group.IS_REL:
            probability = self.script.doc(passages[0]).relevance if passages else None
        else:
            line = self.script.line(text)
            probability = line and (line.support if group is Group.IS_SUP else line.useful)
        return [] if probability is None else [judged(group, probability, source)]

"""An EndEvent to all also reaches the agents that were born too late to get a copy."""

from hubbub.core.engine import Engine
from hubbub.core.identity import is_removed
from hubbub.core.store import ALL_IDS
from hubbub.messaging.message import Mail, Message
from hubbub.messaging.queue import queue_of


def tell_latecomers(engine: Engine, end: Mail, first_id: int) -> None:
    """Call as the step ends in which the model heard `end`. Lower ids have had their copies."""
    queue = queue_of(engine)
    if engine.is_event:  # mail for this step's newborns would wait for the next
        first_id = min(first_id, engine.schedule.first_newborn)
        queue.drop_newborns_endings()
    try:
        for agent in engine.store.objects(engine.store.everyone.between(first_id, ALL_IDS)):
            if not is_removed(agent) and (method := queue.method_for(agent, end.content)):
                message = Message(
                    end.id, end.time, end.source, agent, end.content, end.conversation, end.parent
                )
                engine.actor, queue.parent = agent, end.id
                engine.control.waiter.finish(method(message))
    except Exception as error:
        queue.blame(error, message)
        raise
    finally:
        engine.actor = queue.parent = None
    engine.schedule.set_up_newcomers()

"""An EndEvent to all also reaches the agents that were born too late to get a copy."""

from typing import TYPE_CHECKING

from hubbub.core.engine import ALL_IDS
from hubbub.messaging.message import Message

if TYPE_CHECKING:
    from hubbub.messaging.bus import EventBus, Mail


def tell_latecomers(bus: "EventBus", end: "Mail", first_id: int) -> None:
    """Call as the step ends in which the model heard `end`. Lower ids have had their copies."""
    engine = bus._engine
    if bus._is_event:  # mail for this step's newborns would wait for the next
        first_id = min(first_id, engine.first_newborn)
        bus._drop_newborns_endings()
    try:
        for agent in engine.objects(engine.everyone.between(first_id, ALL_IDS)):
            if not agent._removed and (method := bus._method_for(agent, end.content)):
                message = Message(
                    end.id, end.time, end.source, agent, end.content, end.conversation, end.parent
                )
                engine.actor, bus._parent = agent, end.id
                bus._waiter.finish(method(message))
    except Exception as error:
        bus._blame(error, message)
        raise
    finally:
        engine.actor = bus._parent = None
    engine.set_up_newcomers()

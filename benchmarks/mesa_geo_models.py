"""The bundled commuter model, written for Mesa-Geo 0.9 and NetworkX as their users would.

It is given the same roads and the same people as hubbub's, and follows the same rules. As there,
all who have one goal share one search, for as long as the costs stay the same.
"""

from collections import Counter, deque

import mesa
import mesa_geo as mg
import networkx as nx


class Commuter(mg.GeoAgent):
    def __init__(self, model, home, work, leaves, informed):
        super().__init__(model, model.graph.nodes[home]["point"], model.space.crs)
        self.home, self.work, self.leaves, self.informed = home, work, leaves, informed
        self.route = deque([home])  # from the node that it last passed
        self.along = 0.0  # the share of the next edge that is behind it
        self.is_driving, self.looked, self.started = False, 0.0, 0.0
        self.trips, self.minutes = 0, 0.0

    def step(self):
        model, now = self.model, self.model.now
        if not self.is_driving:
            if self.trips == 2 or now < self.leaves:
                return
            self.is_driving, self.started = True, now
            self.choose_route()
        elif self.informed and now >= self.looked + 60:
            self.choose_route()

        if self.advance(model.tick):
            self.trips += 1
            self.minutes += (now + model.tick - self.started) / 60
            self.leaves += 60 * model.shift
            self.is_driving = False
        else:
            model.cars[self.route[0], self.route[1]] += 1

    def choose_route(self):
        goal = self.home if self.trips else self.work
        onward = self.model.search(goal, "seconds" if self.informed else "free")
        route = [self.route[0], self.route[1]] if self.along else [self.route[0]]
        while route[-1] != goal:
            route.append(onward[route[-1]][0])
        self.route, self.looked = deque(route), self.model.now

    def advance(self, seconds):
        graph, route = self.model.graph, self.route
        while len(route) > 1:
            edge = graph[route[0]][route[1]]
            rest = (1 - self.along) * edge["seconds"]
            if seconds < rest - 1e-7:  # as in hubbub, rounding must not leave it just short
                self.along += seconds / edge["seconds"]
                self.geometry = edge["line"].interpolate(self.along, normalized=True)
                return False
            seconds, self.along = max(seconds - rest, 0.0), 0.0
            route.popleft()
        self.geometry = graph.nodes[route[0]]["point"]
        return True


class Commuters(mesa.Model):
    def __init__(self, graph, crs, people, shift, headway, tick, seed):
        super().__init__(rng=seed)
        self.graph, self.backwards = graph, graph.reverse(copy=False)
        self.shift, self.headway, self.tick, self.now = shift, headway, tick, 0.0
        self.cars, self.jams, self.searches = Counter(), {}, {"free": {}, "seconds": {}}
        self.space = mg.GeoSpace(crs=crs, warn_crs_conversion=False)
        self.space.add_agents([Commuter(self, *person) for person in people])

    def search(self, goal, cost):
        """For each node, the next ones on its cheapest paths to the goal."""
        kept = self.searches[cost]
        if goal not in kept:
            kept[goal] = nx.dijkstra_predecessor_and_distance(self.backwards, goal, weight=cost)[0]
        return kept[goal]

    def step(self):
        self.now = (self.steps - 1) * self.tick
        self.cars.clear()
        self.agents.shuffle_do("step")
        edges = self.graph.edges
        queues = ((edge, (cars - 1) * self.headway) for edge, cars in self.cars.items())
        jams = {edge: seconds for edge, seconds in queues if seconds > edges[edge]["free"]}
        if jams != self.jams:
            for edge in self.jams.keys() | jams.keys():
                edges[edge]["seconds"] = jams.get(edge, edges[edge]["free"])
            self.jams = jams
            self.searches["seconds"].clear()
        self.running = any(each.trips < 2 for each in self.agents)

    def trip_minutes(self):
        return self.agents.agg("minutes", sum) / self.agents.agg("trips", sum)

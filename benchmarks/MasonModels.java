// The three reference models in MASON 22, for against_mason.py.
//
//     java -cp mason.22.jar MasonModels.java WORKLOAD
//
// Prints the median CPU time in milliseconds, and the mean outcome.

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Arrays;
import sim.engine.SimState;
import sim.engine.Steppable;
import sim.field.continuous.Continuous2D;
import sim.field.grid.DenseGrid2D;
import sim.field.grid.Grid2D;
import sim.field.grid.ObjectGrid2D;
import sim.util.Bag;
import sim.util.Double2D;
import sim.util.IntBag;

public class MasonModels {
  abstract static class Model extends SimState {
    Model(long seed) {
      super(seed);
    }

    abstract double outcome();
  }

  static class Schelling extends Model {
    int size, residents, radius, wanted;
    ObjectGrid2D grid;
    ArrayList<Resident> all = new ArrayList<>();
    Bag bag = new Bag(); // these three are reused by every query
    IntBag xs = new IntBag(), ys = new IntBag();

    Schelling(long seed, int size, int residents, int radius, int wanted) {
      super(seed);
      this.size = size;
      this.residents = residents;
      this.radius = radius;
      this.wanted = wanted;
    }

    void moveToEmpty(Resident resident) {
      int x, y;
      do {
        x = random.nextInt(size);
        y = random.nextInt(size);
      } while (grid.field[x][y] != null);
      if (resident.x >= 0) grid.field[resident.x][resident.y] = null;
      resident.x = x;
      resident.y = y;
      grid.field[x][y] = resident;
    }

    public void start() {
      super.start();
      grid = new ObjectGrid2D(size, size);
      for (int i = 0; i < residents; i++) {
        Resident resident = new Resident();
        resident.group = i % 2;
        moveToEmpty(resident);
        all.add(resident);
        schedule.scheduleRepeating(resident);
      }
    }

    /** The happy residents. */
    double outcome() {
      int happy = 0;
      for (Resident resident : all) if (resident.happy) happy++;
      return happy;
    }
  }

  static class Resident implements Steppable {
    int x = -1, y, group;
    boolean happy;

    public void step(SimState state) {
      Schelling m = (Schelling) state;
      Bag near = m.grid.getMooreNeighbors(x, y, m.radius, Grid2D.BOUNDED, false, m.bag, m.xs, m.ys);
      int alike = 0;
      for (int i = 0; i < near.numObjs; i++) if (((Resident) near.objs[i]).group == group) alike++;
      happy = alike >= m.wanted;
      if (!happy) m.moveToEmpty(this);
    }
  }

  static class Flocking extends Model {
    double size, vision;
    int birds;
    Continuous2D sky;
    ArrayList<Bird> all = new ArrayList<>();
    Bag bag = new Bag();

    Flocking(long seed, double size, int birds, double vision) {
      super(seed);
      this.size = size;
      this.birds = birds;
      this.vision = vision;
    }

    public void start() {
      super.start();
      sky = new Continuous2D(vision, size, size);
      for (int i = 0; i < birds; i++) {
        Bird bird = new Bird();
        bird.head(random.nextDouble() * 2 - 1, random.nextDouble() * 2 - 1);
        bird.pos = new Double2D(random.nextDouble() * size, random.nextDouble() * size);
        sky.setObjectLocation(bird, bird.pos);
        all.add(bird);
        schedule.scheduleRepeating(bird);
      }
    }

    /** The polarization. */
    double outcome() {
      double x = 0, y = 0;
      for (Bird bird : all) {
        x += bird.vx;
        y += bird.vy;
      }
      return Math.hypot(x, y) / birds;
    }
  }

  static class Bird implements Steppable {
    double vx, vy;
    Double2D pos;

    void head(double x, double y) {
      double length = Math.sqrt(x * x + y * y);
      vx = x / length;
      vy = y / length;
    }

    public void step(SimState state) {
      Flocking m = (Flocking) state;
      Bag near = m.sky.getNeighborsWithinDistance(pos, m.vision, true, false, m.bag);
      double sumX = 0, sumY = 0;
      int seen = 0;
      for (int i = 0; i < near.numObjs; i++) {
        Bird other = (Bird) near.objs[i];
        if (other == this) continue;
        double dx = m.sky.tdx(other.pos.x, pos.x), dy = m.sky.tdy(other.pos.y, pos.y);
        double squared = dx * dx + dy * dy;
        if (squared > m.vision * m.vision) continue;
        double pull = squared < 1 ? 0.015 : 0.03; // cohesion, less separation when close
        sumX += pull * dx + 0.05 * other.vx;
        sumY += pull * dy + 0.05 * other.vy;
        seen++;
      }
      if (seen > 0) head(vx + sumX / seen, vy + sumY / seen);
      pos = new Double2D(m.sky.stx(pos.x + vx), m.sky.sty(pos.y + vy));
      m.sky.setObjectLocation(this, pos);
    }
  }

  static class WolfSheep extends Model {
    int size, initialSheep, initialWolves, regrowth, wolves;
    double sheepBirth, wolfBirth;
    DenseGrid2D grid;
    int[][] countdown;

    WolfSheep(
        long seed, int size, int sheep, int wolves, int regrowth, double sheepBirth,
        double wolfBirth) {
      super(seed);
      this.size = size;
      this.initialSheep = sheep;
      this.initialWolves = wolves;
      this.regrowth = regrowth;
      this.sheepBirth = sheepBirth;
      this.wolfBirth = wolfBirth;
    }

    void add(boolean isWolf, double energy, int x, int y) {
      Animal animal = new Animal();
      animal.isWolf = isWolf;
      animal.energy = energy;
      animal.x = x;
      animal.y = y;
      grid.addObjectToLocation(animal, x, y);
      schedule.scheduleOnce(Math.floor(schedule.getTime()) + 1, isWolf ? 1 : 0, animal);
      if (isWolf) wolves++;
    }

    public void start() {
      super.start();
      grid = new DenseGrid2D(size, size);
      grid.removeEmptyBags = false;
      countdown = new int[size][size];
      for (int[] row : countdown) {
        for (int j = 0; j < size; j++) {
          row[j] = random.nextBoolean() ? 0 : 1 + random.nextInt(regrowth);
        }
      }
      for (int i = 0; i < initialSheep; i++) {
        add(false, 1 + random.nextInt(10), random.nextInt(size), random.nextInt(size));
      }
      for (int i = 0; i < initialWolves; i++) {
        add(true, 1 + random.nextInt(26), random.nextInt(size), random.nextInt(size));
      }
      Steppable grow =
          state -> {
            for (int[] row : countdown) {
              for (int j = 0; j < size; j++) if (row[j] > 0) row[j]--;
            }
          };
      schedule.scheduleRepeating(0, 2, grow); // after the sheep (0) and the wolves (1)
    }

    double outcome() {
      return wolves;
    }
  }

  static class Animal implements Steppable {
    boolean isWolf, isEaten;
    double energy;
    int x, y;

    public void step(SimState state) {
      if (isEaten) return;
      WolfSheep m = (WolfSheep) state;
      int toX, toY;
      do {
        toX = x + m.random.nextInt(3) - 1;
        toY = y + m.random.nextInt(3) - 1;
      } while ((toX == x && toY == y) || toX < 0 || toY < 0 || toX >= m.size || toY >= m.size);
      m.grid.moveObject(this, x, y, toX, toY);
      x = toX;
      y = toY;
      energy--;

      if (isWolf) {
        Bag here = m.grid.field[x][y];
        int sheep = 0;
        for (int i = 0; i < here.numObjs; i++) if (!((Animal) here.objs[i]).isWolf) sheep++;
        if (sheep > 0) {
          int chosen = m.random.nextInt(sheep);
          for (int i = 0; ; i++) {
            Animal other = (Animal) here.objs[i];
            if (!other.isWolf && chosen-- == 0) {
              other.isEaten = true;
              here.remove(i);
              energy += 13;
              break;
            }
          }
        }
      } else if (m.countdown[x][y] == 0) {
        m.countdown[x][y] = m.regrowth;
        energy += 5;
      }

      if (energy < (isWolf ? 0 : 1)) {
        m.grid.removeObjectAtLocation(this, x, y);
        if (isWolf) m.wolves--;
        return;
      }
      if (m.random.nextDouble() < (isWolf ? m.wolfBirth : m.sheepBirth)) {
        energy /= 2;
        m.add(isWolf, energy, x, y);
      }
      m.schedule.scheduleOnce(m.schedule.getTime() + 1, isWolf ? 1 : 0, this);
    }
  }

  static double run(Model model, int steps) {
    model.start();
    for (int i = 0; i < steps; i++) model.schedule.step(model);
    return model.outcome();
  }

  static double run(String workload, long seed) {
    return switch (workload) {
      case "schelling-small" -> run(new Schelling(seed, 40, 1000, 1, 3), 20);
      case "schelling-large" -> run(new Schelling(seed, 100, 8000, 2, 8), 20);
      case "schelling-huge" -> run(new Schelling(seed, 1118, 1_000_000, 2, 8), 5);
      case "flocking-small" -> run(new Flocking(seed, 100, 200, 5), 100);
      case "flocking-large" -> run(new Flocking(seed, 150, 400, 15), 100);
      case "flocking-huge" -> run(new Flocking(seed, 7071, 1_000_000, 5), 3);
      case "wolf-sheep-small" -> run(new WolfSheep(seed, 25, 60, 40, 20, 0.2, 0.1), 100);
      case "wolf-sheep-large" -> run(new WolfSheep(seed, 100, 1000, 500, 10, 0.4, 0.2), 100);
      case "wolf-sheep-huge" -> run(new WolfSheep(seed, 1500, 225_000, 112_500, 10, 0.4, 0.2), 10);
      default -> throw new IllegalArgumentException("There is no workload " + workload);
    };
  }

  public static void main(String[] arguments) {
    ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    String workload = arguments[0];
    boolean isHuge = workload.endsWith("huge");
    int warmUps = isHuge ? 1 : workload.endsWith("small") ? 150 : 25; // for the JIT compiler
    int runs = isHuge ? 3 : 21;
    for (int i = 0; i < warmUps; i++) run(workload, i);
    double[] times = new double[runs];
    double outcomes = 0;
    for (int i = 0; i < runs; i++) {
      long start = clock.getCurrentThreadCpuTime();
      outcomes += run(workload, 100 + i);
      times[i] = (clock.getCurrentThreadCpuTime() - start) / 1e6;
    }
    Arrays.sort(times);
    System.out.println(times[runs / 2] + " " + outcomes / runs);
  }
}

<?xml version="1.0" encoding="UTF-8"?>
<!-- Pins the jars of Spark's Delta connector, for test_delta.py. Maven only copies them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>logplayer</groupId>
  <artifactId>spark-delta</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.2_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
  </dependencies>
</project>

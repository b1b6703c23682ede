<?xml version="1.0" encoding="UTF-8"?>
<!-- Pins the jars of Spark's own Kafka source, for scan.py. Maven only copies them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>logplayer</groupId>
  <artifactId>spark-kafka</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <!-- As pyspark in python/requirements-test.txt. -->
    <spark.version>4.3.0</spark.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-kafka-0-10_2.13</artifactId>
      <version>${spark.version}</version>
    </dependency>
  </dependencies>
</project>
